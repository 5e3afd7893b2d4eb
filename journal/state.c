#include "journal/state.h"

#include "journal/pages/merge.h"
#include "proto/settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    HOLD_PERIOD_MS = 2500, /* longer than a client waits between two attempts */
    PREFETCHED_MESSAGES = 1024,
};

void state_init(struct partition_state *self, struct coordinator_env *env, struct ledger *ledger,
                uint64_t partition)
{
    *self = (struct partition_state){.env = env, .ledger = ledger, .partition = partition};
    self->spill_bytes = env->spill_bytes;
    self->messages = self->producers.log = ledger_messages(ledger);
    self->journal.log = ledger_journal(ledger);
    self->journal.env = self->pages.env = env;
    self->pages.journal = &self->journal;
    journal__copy_record__init(&self->copy.record);
    self->sessions.used_bytes = &env->session_bytes;
    self->producers.dedup.used_bytes = &env->dedup_bytes;
}

void state_free(struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        group_destroy(*group);
    VECTOR_FREE(&self->groups);
    while (self->sessions.quietest)
        sessions_close(&self->sessions, self->sessions.quietest);
    producers_free(&self->producers);
    transfer_clear(&self->transfer);
    exports_free(self);
    mirrors_free(&self->mirrors);
    copy_clear_staged(self);
    merges_free(&self->pages);
    tables_free(&self->pages);
    sizes_free(&self->sizes);
    busiest_destroy(self->busiest);
    buffer_free(&self->journal.changes);
    bitmap_free(&self->journal.kept);
    bitmap_free(&self->journal.needless);
    bitmap_free(&self->paged_dedup.forgotten);
    bitmap_free(&self->dropped);
    bitmap_free(&self->damaged);
    bitmap_free(&self->trimming.newly_done);
    bitmap_free(&self->trimming.untrimmed);
    bitmap_free(&self->trimming.seqs);
    free(self->loading.problem);
}

const struct bitmap *state_damaged(struct partition_state *self)
{
    bitmap_unite(&self->damaged, log_damaged(self->messages));
    bitmap_subtract(&self->damaged, &self->dropped);
    return &self->damaged;
}

void state_stop(struct partition_state *self, const char *format, ...)
{
    if (self->loading.problem)
        return;
    char problem[384];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem, sizeof(problem), format, arguments);
    va_end(arguments);
    self->loading.problem = memory_must(strdup(problem));
}

enum reading state_read_stamped(struct partition_state *self, uint64_t seq, enum log_access access,
                                struct stored_message *message)
{
    const struct bitmap *lost = log_damaged(self->messages);
    if (lost->count && bitmap_has(lost, seq)) {
        bitmap_unite(&self->damaged, lost);
        return READ_DAMAGED;
    }
    struct log_entry entry;
    if (!log_read(self->messages, seq, access, &entry))
        return READ_WAITING;
    if (message_parse(entry.bytes, message))
        return READ_DONE;
    if (message_is_newer(entry.bytes)) {
        self->loading.too_old = true;
        state_stop(self,
                   "message %" PRIu64 " is in a form that this version does not know; upgrade it",
                   seq);
        return READ_WAITING;
    }
    bitmap_add_one(&self->damaged, seq);
    return READ_DAMAGED;
}

enum reading state_read(struct partition_state *self, uint64_t seq, enum log_access access,
                        struct stored_message *message)
{
    enum reading reading = state_read_stamped(self, seq, access, message);
    if (reading == READ_DONE && self->producers.timeline.count)
        message->time_ms = timeline_time_of(&self->producers.timeline, message->time_ms);
    return reading;
}

enum reading state_read_among(struct partition_state *self, const struct bitmap *seqs, uint64_t seq,
                              struct stored_message *message)
{
    if (!log_has_cached(self->messages, seq)) {
        struct bitmap next = bitmap_lowest(seqs, seq, PREFETCHED_MESSAGES);
        log_prefetch(self->messages, &next);
        bitmap_free(&next);
    }
    return state_read(self, seq, LOG_SINGLE, message);
}

uint32_t state_recent_holds(const struct partition_state *self, uint64_t steady_ms)
{
    uint64_t periods = greater(steady_ms / HOLD_PERIOD_MS, self->holds_period) - self->holds_period;
    return (periods < 2 ? self->holds : 0) | (periods < 1 ? self->earlier_holds : 0);
}

void state_hold(struct partition_state *self, Wire__Hold hold)
{
    uint64_t period = self->now.steady_ms / HOLD_PERIOD_MS;
    if (period != self->holds_period) {
        self->earlier_holds = period == self->holds_period + 1 ? self->holds : 0;
        self->holds = 0;
        self->holds_period = period;
    }
    self->holds |= 1U << hold;
}

/* Pages keep these hashes, so they must never change. */
uint64_t state_hash(const struct partition_state *self, enum name_kind kind, struct slice name)
{
    return XXH3_64bits_withSeed(name.data, name.size, self->partition << 2 | kind);
}

struct group *state_group(const struct partition_state *self, uint32_t id)
{
    VECTOR_EACH (group, &self->groups)
        if ((*group)->id == id)
            return *group;
    return NULL;
}

struct group *state_group_or_new(struct partition_state *self, uint32_t id)
{
    struct group *group = state_group(self, id);
    if (!group) {
        group = group_create(id, &self->dropped, self->env);
        VECTOR_PUSH(&self->groups, group);
    }
    return group;
}

uint64_t state_depth(const struct partition_state *self, const struct group *group)
{
    return self->commit - group->done.count +
           bitmap_count_within(&group->done, self->commit + 1, BITMAP_END - 1);
}

const struct bitmap *state_in_transfer(const struct partition_state *self,
                                       const struct group *group)
{
    static const struct bitmap none;
    return self->transfer.group == group->id ? &self->transfer.seqs : &none;
}

const Wire__Group *queue_group_with_id(const Wire__Queue *queue, uint32_t id)
{
    for (size_t i = 0; i < queue->n_groups; i++)
        if (queue->groups[i]->id == id)
            return queue->groups[i];
    return NULL;
}

uint32_t state_lease_ms(const struct partition_state *self, uint32_t asked_ms)
{
    if (asked_ms)
        return asked_ms;
    return self->settings->lease_ms ? self->settings->lease_ms : DEFAULT_LEASE_MS;
}

bool state_is_paused(const struct partition_state *self, const struct group *group)
{
    const Wire__Group *record = queue_group_with_id(self->queue, group->id);
    return self->settings->paused || (record && record->paused) || mirrors_drain(self);
}

void transfer_clear(struct transfer *transfer)
{
    VECTOR_EACH (failure, &transfer->failures)
        buffer_free(&failure->reason);
    VECTOR_FREE(&transfer->failures);
    recall_clear(&transfer->recall);
    VECTOR_EACH (letter, &transfer->letters)
        free(letter->data);
    VECTOR_FREE(&transfer->letters);
    bitmap_free(&transfer->seqs);
    transfer->gathered = 0;
    transfer->refused = false;
}
