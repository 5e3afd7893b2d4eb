#include "journal/copy_state.h"

#include "journal/state.h"

enum {
    SILENCE_MS = 2 * MIRROR_HEARTBEAT_MS + 1000,
};

/* A new owner gives the mirror time to find it, and then goes by the last lag that is on record. */
static void describe_lag(const struct partition_state *self, struct instant now,
                         Wire__CopyState *state)
{
    const struct copy *copy = &self->copy;
    uint64_t heard_at_ms = copy->heard_at_ms ? copy->heard_at_ms : self->loading.ended_at_ms;
    uint64_t silent_ms = greater(now.steady_ms, heard_at_ms) - heard_at_ms;
    state->silent_ms = silent_ms > SILENCE_MS ? silent_ms : 0;
    state->lag_ms = copy->lag_ms + state->silent_ms;
    if (!copy->heard_at_ms && state->silent_ms && copy->record.as_of_ms)
        state->lag_ms =
            greater(now.wall_ms, copy->record.as_of_ms + silent_ms) - copy->record.as_of_ms;
}

Wire__CopyState copy_describe(const struct partition_state *self, struct instant now)
{
    const Journal__CopyRecord *record = &self->copy.record;
    Wire__CopyState state = WIRE__COPY_STATE__INIT;
    state.began = record->began;
    state.tail = self->commit;
    state.position = record->position;
    state.has_cut = record->has_cut;
    state.whole = self->imported.whole;
    state.ended = record->ended;
    state.abandoned_leases = record->abandoned_leases;
    state.broken = record->broken;
    state.birth_seq = self->copy.birth_seq;
    state.birth = self->copy.birth;
    state.source_tail = self->copy.source_tail;
    if (record->promoted) {
        state.tail = record->last_tail;
        state.lag_ms = record->last_lag_ms;
    } else if (!record->ended) {
        describe_lag(self, now, &state);
    }
    state.lag_messages = greater(state.source_tail, state.tail) - state.tail;
    return state;
}

void copy_clear_staged(struct partition_state *self)
{
    self->env->index_bytes -= self->copy.staged.size;
    buffer_free(&self->copy.staged);
    self->copy.staged_count = 0;
}

bool copy_apply(struct partition_state *self, const Journal__CopyRecord *record)
{
    struct copy *copy = &self->copy;
    if (!record)
        return false;
    copy->record = *record;
    copy->record.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(record->base.descriptor);
    copy->source_tail = record->source_tail;
    copy->birth_seq = record->birth_seq;
    copy->birth = record->birth;
    self->trimming.wanted |= record->whole && !self->imported.whole;
    self->imported.whole |= record->whole;
    return true;
}

void copy_write_snapshot(struct partition_state *self)
{
    Journal__CopyRecord *record = &self->copy.record;
    if (record->began || record->broken || record->promoted)
        journal_write(&self->journal, &(Journal__Change)CHANGE(COPY_NOTED, .copy = record));
}
