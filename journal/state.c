#include "journal/state.h"

#include "journal/seqs.h"
#include "proto/settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void state_init(struct partition_state *self, struct coordinator_env *env, struct ledger *ledger,
                uint64_t partition)
{
    *self = (struct partition_state){.env = env, .ledger = ledger, .partition = partition};
    self->messages = self->producers.log = ledger_messages(ledger);
    self->journal.log = ledger_journal(ledger);
    self->journal.round_bytes = env->round_bytes;
    self->sessions.used_bytes = self->producers.dedup.used_bytes = &env->table_bytes;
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
    buffer_free(&self->journal.changes);
    ranges_free(&self->dropped);
    ranges_free(&self->damaged);
    ranges_free(&self->trimming.newly_done);
    ranges_free(&self->trimming.untrimmed);
    ranges_free(&self->trimming.seqs);
    free(self->loading.problem);
}

const struct ranges *state_damaged(struct partition_state *self)
{
    seqs_add(&self->damaged, log_damaged(self->messages));
    seqs_subtract(&self->damaged, &self->dropped);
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

enum journal_reading state_read_stamped(struct partition_state *self, uint64_t seq,
                                        enum log_access access, struct stored_message *message)
{
    const struct ranges *lost = log_damaged(self->messages);
    if (lost->count && ranges_has(lost, seq)) {
        seqs_add(&self->damaged, lost);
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
    ranges_add(&self->damaged, seq, seq);
    return READ_DAMAGED;
}

enum journal_reading state_read(struct partition_state *self, uint64_t seq, enum log_access access,
                                struct stored_message *message)
{
    enum journal_reading reading = state_read_stamped(self, seq, access, message);
    if (reading == READ_DONE && self->producers.timeline.count)
        message->time_ms = timeline_time_of(&self->producers.timeline, message->time_ms);
    return reading;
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
    return seqs_count_missing(&group->done, 1, self->commit);
}

const struct ranges *state_in_transfer(const struct partition_state *self,
                                       const struct group *group)
{
    static const struct ranges none;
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

void transfer_clear(struct transfer *transfer)
{
    VECTOR_EACH (letter, &transfer->letters)
        free(letter->data);
    VECTOR_FREE(&transfer->letters);
    ranges_free(&transfer->seqs);
    transfer->gathered = 0;
}
