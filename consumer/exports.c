#include "consumer/exports.h"

#include "consumer/changes.h"
#include "consumer/seqs.h"

struct export_state *exports_find(const struct coordinator *self, uint64_t id)
{
    VECTOR_EACH (state, &self->exports)
        if (state->id == id)
            return state;
    return NULL;
}

bool exports_hold_moves(const struct coordinator *self)
{
    VECTOR_EACH (state, &self->exports)
        if (state->holds_moves)
            return true;
    return false;
}

void exports_step(struct coordinator *self)
{
    for (size_t i = self->exports.count; i-- > 0;) {
        struct export_state *state = &self->exports.items[i];
        if (!state->ends_at_ms)
            state->ends_at_ms = self->now.steady_ms + state->patience_ms;
        if (state->ends_at_ms > self->now.steady_ms)
            state_wake(self, state->ends_at_ms);
        else
            change_record(self, &(Journal__Change)CHANGE(EXPORT_ENDED, .number = state->id));
    }
}

static void charge(struct coordinator *self, struct export_state *state, size_t bytes)
{
    state->charged_bytes += bytes;
    self->env->table_bytes += bytes;
}

static void forget(struct coordinator *self, struct export_state *state)
{
    self->env->table_bytes -= state->charged_bytes;
    ranges_free(&state->pinned);
    VECTOR_EACH (part, &state->group_parts)
        free(part->data);
    VECTOR_FREE(&state->group_parts);
    *state = VECTOR_LAST(&self->exports);
    if (!--self->exports.count)
        VECTOR_FREE(&self->exports);
}

void exports_apply(struct coordinator *self, const Journal__Change *change,
                   const struct ranges *seqs)
{
    if (!exports_find(self, change->number)) {
        VECTOR_PUSH(&self->exports, (struct export_state){.id = change->number});
        charge(self, &VECTOR_LAST(&self->exports), sizeof(struct export_state));
    }
    struct export_state *state = exports_find(self, change->number);
    ProtobufCBinaryData part = change->answer;
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__EXPORT_BEGUN:
        state->patience_ms = change->duration_ms;
        state->holds_moves = change->holds_moves;
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_CUT:
        state->cut = true;
        state->tail = change->seq;
        seqs_add(&state->pinned, seqs);
        charge(self, state, seqs->count * sizeof(struct range));
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_GROUP:
        part.data = memory_copy(part.data, part.len);
        VECTOR_PUSH(&state->group_parts, part);
        charge(self, state, part.len);
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_PASSED:
        state->holds_moves = false;
        state->passed = change->seq;
        ranges_remove(&state->pinned, 1, change->seq);
        self->trimming.wanted = true;
        break;
    default:
        forget(self, state);
        self->trimming.wanted = true;
    }
}

void exports_write_snapshot(struct coordinator *self)
{
    struct journal *journal = &self->journal;
    VECTOR_EACH (state, &self->exports) {
        journal_write(journal, &(Journal__Change)CHANGE(EXPORT_BEGUN, .number = state->id,
                                                        .duration_ms = state->patience_ms,
                                                        .holds_moves = state->holds_moves));
        Journal__Change cut = CHANGE(EXPORT_CUT, .number = state->id, .seq = state->tail);
        if (state->cut)
            journal_write(journal, &cut);
        journal_write_seqs(journal, &cut, &state->pinned);
        VECTOR_EACH (part, &state->group_parts)
            journal_write(journal, &(Journal__Change)CHANGE(EXPORT_GROUP, .number = state->id,
                                                            .answer = *part));
        if (state->passed)
            journal_write(journal, &(Journal__Change)CHANGE(EXPORT_PASSED, .number = state->id,
                                                            .seq = state->passed));
    }
}

void exports_free(struct coordinator *self)
{
    while (self->exports.count)
        forget(self, self->exports.items);
}
