/* Giving space back: trimming consumed rounds, rewriting those that are mostly consumed, shedding
 * shards that have moved away, and dropping a deleted queue. One request deletes a bounded amount,
 * as appends share its transaction. */
#include "broker/blocks.h"
#include "proto/binary.h"

enum {
    MAX_DELETES = 512
};

static size_t most_deletes(const Wire__BrokerRequest *request)
{
    return request->most_deletes ? lesser(request->most_deletes, MAX_DELETES) : MAX_DELETES;
}

/* Deletes the rounds that lie wholly within `bounds`, of every term below `below_term`. After
 * so many it stops, and has the reply ask for another request. It reads no block that begins
 * outside them, because a new owner repeats every trim that there has been. */
static bool delete_within(struct broker_task *task, uint64_t log_id, const uint64_t bounds[2],
                          uint64_t below_term, size_t *deletes)
{
    struct block_place place = {log_id, 0, bounds[0]};
    for (struct block_place next;
         blocks_place_from(task, place, &next) && next.term < below_term;) {
        place.term = next.term;
        place.first = bounds[0];
        if (next.first < bounds[0])
            continue;
        /* Only an owner that has finished its takeover trims. So when it trims up to its commit
         * point, whatever earlier terms left above that point was cut, and goes too. */
        bool to_the_end = place.term < task->request->term && bounds[1] == task->request->commit;
        uint64_t last = to_the_end ? UINT64_MAX : bounds[1];
        if (next.first > last) {
            place.term++;
            continue;
        }
        place.first = next.first + 1;
        /* Among keys that damage has put out of order, a second search may end elsewhere. */
        struct stored_block found;
        if (!blocks_from(task, next, &found) || memcmp(&found.place, &next, sizeof(next)) != 0) {
            task->store_damaged = true;
            return false;
        }
        /* A block with a damaged header has no known end, and no entry that could be read, so it
         * is deleted by where it starts. */
        if (found.opened && block_last(&found.block) > last)
            continue;
        task->reply.more = ++*deletes > most_deletes(task->request);
        if (task->reply.more)
            return true;
        if (!blocks_remove(task, found.place))
            return false;
    }
    return true;
}

bool task_trim(struct broker_task *task)
{
    const Wire__BrokerRequest *request = task->request;
    size_t deletes = 0;
    for (size_t i = 0; i + 1 < request->n_segment_starts && !task->reply.more; i += 2) {
        const uint64_t onward[2] = {request->segment_starts[i + 1], UINT64_MAX};
        if (!delete_within(task, task->log_id, onward, request->segment_starts[i], &deletes))
            return false;
    }
    for (size_t i = 0; i + 1 < request->n_bounds && !task->reply.more; i += 2)
        if (request->bounds[i + 1] > request->commit ||
            !delete_within(task, task->log_id, request->bounds + i, UINT64_MAX, &deletes))
            return false;
    return true;
}

/* The partition's record stays, so that its seal still refuses a deposed owner. */
bool task_drop(struct broker_task *task)
{
    const uint64_t everything[2] = {0, UINT64_MAX};
    size_t deletes = 0;
    for (uint32_t kind = 0; kind < LOG_KINDS && !task->reply.more; kind++)
        if (!delete_within(task, log_id_of(task->request->partition, kind), everything, UINT64_MAX,
                           &deletes))
            return false;
    return true;
}

/* Counts a block as seen. If the request is to stop after it, the reply says so. */
static bool is_over_budget(struct broker_task *task, const struct stored_block *found)
{
    task->reply.seen_bytes += found->bytes.size;
    if (task->reply.seen_bytes < task->request->budget_bytes ||
        block_last(&found->block) >= task->request->selection->last)
        return false;
    task->reply.through = block_last(&found->block);
    return true;
}

/* Only committed entries are shed, since a takeover may still ask about the others. */
bool task_shed(struct broker_task *task)
{
    const Wire__Selection *selection = task->request->selection;
    if (!selection_valid(selection) || selection->last > task->request->commit)
        return false;
    task->reply.through = selection->last;
    uint64_t cursor = 0;
    for (struct stored_block found; blocks_next_selected(task, &cursor, &found);) {
        if (!found.opened && !blocks_remove(task, found.place))
            return false;
        if (!found.opened)
            continue;
        struct slice kept = blocks_filter(task, &found, NULL);
        if (kept.size < found.bytes.size && !blocks_shrink(task, &found, kept))
            return false;
        if (is_over_budget(task, &found))
            break;
    }
    return true;
}

/* A block is rewritten once half of it is trimmed, so all its rewrites together cost no more than
 * its first write did.
 *
 * A round that reaches above the commit point stays whole: a takeover would take an entry that it
 * lacks for one that this broker never had. A damaged block stays as well, for repair to find. */
static bool rewrite_block(struct broker_task *task, const struct stored_block *found,
                          const struct bitmap *trimmed)
{
    const struct block *block = &found->block;
    if (block_last(block) > task->request->commit ||
        bitmap_next(trimmed, block->first) > block_last(block))
        return true;
    struct bitmap live = bitmap_absent(trimmed, block->first, block_last(block), UINT64_MAX);
    size_t live_bytes = blocks_filtered_size(task, found, &live) - BLOCK_HEADER_BYTES;
    bool done = live_bytes > block->entries.size / 2 || !block_intact(block) ||
                blocks_shrink(task, found, blocks_filter(task, found, &live));
    bitmap_free(&live);
    return done;
}

bool task_rewrite(struct broker_task *task)
{
    const Wire__BrokerRequest *request = task->request;
    struct bitmap trimmed = {0};
    bool done = selection_valid(request->selection) && !request->selection->shard_bits.len &&
                bitmap_decode(&trimmed, binary_slice(request->trimmed));
    if (done) {
        const Wire__Selection *selection = request->selection;
        task->reply.through = selection->last;
        blocks_read_ahead(task, (struct range){selection->first, selection->last}, SIZE_MAX);
    }
    uint64_t cursor = 0;
    for (struct stored_block found; done && blocks_next_selected(task, &cursor, &found);) {
        done = !found.opened || rewrite_block(task, &found, &trimmed);
        if (found.opened && is_over_budget(task, &found))
            break;
    }
    bitmap_free(&trimmed);
    return done;
}
