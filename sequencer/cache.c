#include "sequencer/cache.h"

#include "sequencer/state.h"

#include <utlist.h>

enum {
    ROUNDS_PER_FULL_ROUND = 32, /* a tiny round is charged this much, to keep their number low */
};

size_t cache_search(const struct log *log, uint64_t seq)
{
    size_t low = 0;
    size_t high = log->cached.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (log->cached.items[middle]->last < seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void enlist(struct round *round)
{
    struct ledger_env *env = round->log->env;
    size_t size = sizeof(*round) + round->bytes.capacity + round->count * sizeof(uint32_t);
    round->charged_bytes = greater(size, env->round_bytes / ROUNDS_PER_FULL_ROUND);
    round->used_at_ms = env->now_ms;
    lock_take(&env->cache.lock);
    env->cache.used_bytes += round->charged_bytes;
    DL_APPEND(env->cache.rounds, round);
    lock_release(&env->cache.lock);
}

static void delist(struct round *round)
{
    struct cache *cache = &round->log->env->cache;
    lock_take(&cache->lock);
    cache->used_bytes -= round->charged_bytes;
    DL_DELETE(cache->rounds, round);
    lock_release(&cache->lock);
}

void cache_insert(struct log *log, struct round *round)
{
    size_t index = cache_search(log, round->first);
    VECTOR_INSERT(&log->cached, index, round);
    round->log = log;
    enlist(round);
}

void cache_touch(struct round *round)
{
    delist(round);
    enlist(round);
}

static void discard(struct round *round)
{
    if (round->log->current == round)
        round->log->current = NULL;
    delist(round);
    round_free(round);
}

void cache_drop(struct round *round)
{
    size_t index = cache_search(round->log, round->last);
    VECTOR_REMOVE(&round->log->cached, index, 1);
    discard(round);
}

void cache_drop_trimmed(struct log *log)
{
    size_t kept = 0;
    VECTOR_EACH (round, &log->cached)
        if (bitmap_covers(&log->trimmed, (*round)->first, (*round)->last))
            discard(*round);
        else
            log->cached.items[kept++] = *round;
    log->cached.count = kept;
}

void cache_drop_all(struct log *log)
{
    VECTOR_EACH (round, &log->cached)
        discard(*round);
    VECTOR_FREE(&log->cached);
}
