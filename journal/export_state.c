#include "journal/export_state.h"

#include "journal/state.h"

struct export_state *exports_find(const struct partition_state *self, uint64_t id)
{
    VECTOR_EACH (state, &self->exports)
        if (state->id == id)
            return state;
    return NULL;
}

bool exports_hold_transfers(const struct partition_state *self)
{
    VECTOR_EACH (state, &self->exports)
        if (state->holds_transfers)
            return true;
    return false;
}

static void charge(struct partition_state *self, struct export_state *state, size_t bytes)
{
    state->charged_bytes += bytes;
    self->env->index_bytes += bytes;
}

static void forget(struct partition_state *self, struct export_state *state)
{
    self->env->index_bytes -= state->charged_bytes;
    for (size_t i = self->pages.tables.count; i-- > 0;) {
        struct table_name name = self->pages.tables.items[i]->name;
        if (name.kind == TABLE(EXPORTED_DELIVERIES) && name.export == state->id)
            tables_forget(&self->pages, name);
    }
    bitmap_free(&state->pinned);
    VECTOR_EACH (part, &state->group_parts)
        free(part->data);
    VECTOR_FREE(&state->group_parts);
    *state = VECTOR_LAST(&self->exports);
    if (!--self->exports.count)
        VECTOR_FREE(&self->exports);
}

void exports_apply(struct partition_state *self, const Journal__Change *change,
                   const struct bitmap *seqs)
{
    if (!exports_find(self, change->number)) {
        VECTOR_PUSH(&self->exports, (struct export_state){.id = change->number});
        charge(self, &VECTOR_LAST(&self->exports), sizeof(struct export_state));
    }
    struct export_state *state = exports_find(self, change->number);
    ProtobufCBinaryData part = change->answer;
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__EXPORT_BEGUN:
        state->timeout_ms = change->duration_ms;
        state->holds_transfers = change->holds_transfers;
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_CUT:
        state->cut = true;
        state->tail = change->seq;
        bitmap_unite(&state->pinned, seqs);
        charge(
            self, state,
            lesser(seqs->count * sizeof(struct chunk_run), seqs->chunks.count * CHUNK_VALUES / 8));
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_GROUP:
        part.data = memory_copy(part.data, part.len);
        VECTOR_PUSH(&state->group_parts, part);
        charge(self, state, part.len);
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_PASSED:
        state->holds_transfers = false;
        state->passed = change->seq;
        bitmap_remove(&state->pinned, 1, change->seq);
        self->trimming.wanted = true;
        break;
    default:
        forget(self, state);
        self->trimming.wanted = true;
    }
}

void exports_write_snapshot(struct partition_state *self)
{
    struct journal *journal = &self->journal;
    VECTOR_EACH (state, &self->exports) {
        journal_write(journal, &(Journal__Change)CHANGE(EXPORT_BEGUN, .number = state->id,
                                                        .duration_ms = state->timeout_ms,
                                                        .holds_transfers = state->holds_transfers));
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

void exports_free(struct partition_state *self)
{
    while (self->exports.count)
        forget(self, self->exports.items);
}
