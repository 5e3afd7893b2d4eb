#include "journal/mirror_state.h"

#include "journal/state.h"

struct mirror *mirrors_find(const struct partition_state *self, uint64_t copy_id)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (mirror->record.copy_id == copy_id)
            return mirror;
    return NULL;
}

/* A lease that gives its count only brings a delivery back from a page, and a release with neither
 * a delay nor a reason only ends a lease. */
bool mirrors_pass_on(const Journal__Change *change)
{
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__LEASED:
        return !change->deliveries;
    case JOURNAL__CHANGE__KIND__RELEASED:
        return change->duration_ms || change->reason.len;
    case JOURNAL__CHANGE__KIND__DONE:
    case JOURNAL__CHANGE__KIND__SOUGHT:
    case JOURNAL__CHANGE__KIND__REJECTED:
    case JOURNAL__CHANGE__KIND__COMMITTED:
    case JOURNAL__CHANGE__KIND__DROPPED:
    case JOURNAL__CHANGE__KIND__DEDUP_FORGOTTEN:
    case JOURNAL__CHANGE__KIND__MIRROR_CUT:
    case JOURNAL__CHANGE__KIND__HANDED_OVER:
        return true;
    default:
        return false;
    }
}

bool mirrors_stop(const struct partition_state *self)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (mirror->stopping || mirror->record.handed_over)
            return true;
    return false;
}

bool mirrors_drain(const struct partition_state *self)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (mirror->draining_until_ms > self->now.steady_ms)
            return true;
    return mirrors_stop(self);
}

/* Those of the cut are pinned by its export. */
void mirrors_spare(const struct partition_state *self, struct bitmap *seqs)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (!mirror->record.broken)
            bitmap_remove(seqs, greater(mirror->record.through, mirror->record.cut_seq) + 1,
                          BITMAP_END);
}

/* It falls at once, and rises only when the records that allow that have committed. */
uint64_t mirrors_first_entry(struct partition_state *self)
{
    struct mirrors *mirrors = &self->mirrors;
    uint64_t first = UINT64_MAX;
    VECTOR_EACH (mirror, &mirrors->all)
        if (!mirror->record.broken)
            first = lesser(first, mirror->record.first_entry);
    if (first < mirrors->first_entry || mirrors->changed_at <= log_commit(self->journal.log))
        mirrors->first_entry = first;
    return mirrors->first_entry;
}

uint64_t mirror_behind_since_ms(const struct mirror *mirror)
{
    uint64_t messages_ms = backlog_since_ms(&mirror->messages);
    uint64_t changes_ms = backlog_since_ms(&mirror->changes);
    return messages_ms && changes_ms ? lesser(messages_ms, changes_ms) : messages_ms + changes_ms;
}

Wire__MirrorState mirror_describe(const struct partition_state *self, const struct mirror *mirror,
                                  uint64_t wall_ms)
{
    const Journal__MirrorRecord *record = &mirror->record;
    const struct export_state *cut = exports_find(self, record->copy_id);
    uint64_t since_ms = mirror_behind_since_ms(mirror);
    Wire__MirrorState state = WIRE__MIRROR_STATE__INIT;
    state.copy_id = record->copy_id;
    state.name = binary_of(slice_of_text(mirror->name));
    state.lag_messages = self->commit -
                         lesser(greater(mirror->through, record->cut_seq), self->commit) +
                         (cut ? cut->pinned.count : 0);
    state.lag_ms = since_ms ? greater(wall_ms, since_ms + 1) - since_ms : 0;
    state.kept_bytes = mirror->messages.bytes + mirror->changes.bytes;
    state.keep_bytes = record->keep_bytes / greater(self->settings->partitions, 1);
    state.broken = record->broken;
    state.handed_over = record->handed_over;
    return state;
}

Journal__Change mirror_change(Journal__MirrorRecord *record, const char *name)
{
    record->name = binary_of(slice_of_text(name));
    return (Journal__Change)CHANGE(MIRROR_NOTED, .mirror = record);
}

static void apply_arrived(struct mirrors *mirrors, struct arrival arrived)
{
    VECTOR_EACH (arrival, &mirrors->arrivals) {
        if (arrival->partition == arrived.partition) {
            *arrival = arrived;
            return;
        }
    }
    VECTOR_PUSH(&mirrors->arrivals, arrived);
}

static void apply_noted(struct partition_state *self, const Journal__MirrorRecord *record)
{
    if (!mirrors_find(self, record->copy_id))
        VECTOR_PUSH(&self->mirrors.all, (struct mirror){.record.copy_id = record->copy_id});
    struct mirror *mirror = mirrors_find(self, record->copy_id);
    INVARIANT(mirror);
    char name[sizeof(mirror->name)] = "";
    if (record->name.len)
        memcpy(name, record->name.data, lesser(record->name.len, LIMIT_NAME_BYTES));
    memcpy(mirror->name, name, sizeof(name));
    mirror->record = *record;
    mirror->record.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(record->base.descriptor);
    mirror->record.name = (ProtobufCBinaryData){0};
    mirror->through = greater(mirror->through, record->through);
    mirror->first_entry = greater(mirror->first_entry, record->first_entry);
}

static void forget(struct mirrors *mirrors, struct mirror *mirror)
{
    backlog_free(&mirror->messages);
    backlog_free(&mirror->changes);
    size_t index = (size_t)(mirror - mirrors->all.items);
    VECTOR_REMOVE(&mirrors->all, index, 1);
}

bool mirrors_apply(struct partition_state *self, const Journal__Change *change)
{
    struct mirrors *mirrors = &self->mirrors;
    if (change->kind == JOURNAL__CHANGE__KIND__ARRIVED) {
        apply_arrived(mirrors, (struct arrival){change->partition, change->seq});
        return true;
    }
    if (change->kind == JOURNAL__CHANGE__KIND__MIRROR_NOTED && !change->mirror)
        return false;
    if (change->kind == JOURNAL__CHANGE__KIND__MIRROR_NOTED)
        apply_noted(self, change->mirror);
    else if (mirrors_find(self, change->number))
        forget(mirrors, mirrors_find(self, change->number));
    mirrors->changed_at = journal_position(&self->journal);
    self->trimming.wanted = true;
    return true;
}

/* Those of deleted queues are left out, so that they do not pile up. */
void mirrors_write_arrivals(struct partition_state *self)
{
    VECTOR_EACH (arrival, &self->mirrors.arrivals)
        if (self->env->queue_of(self->env->context, arrival->partition))
            journal_write(&self->journal,
                          &(Journal__Change)CHANGE(ARRIVED, .seq = arrival->seq,
                                                   .partition = arrival->partition));
}

void mirrors_write_snapshot(struct partition_state *self)
{
    mirrors_write_arrivals(self);
    VECTOR_EACH (mirror, &self->mirrors.all) {
        Journal__MirrorRecord record = mirror->record;
        Journal__Change change = mirror_change(&record, mirror->name);
        journal_write(&self->journal, &change);
    }
}

void mirrors_free(struct mirrors *mirrors)
{
    while (mirrors->all.count)
        forget(mirrors, mirrors->all.items);
    VECTOR_FREE(&mirrors->all);
    VECTOR_FREE(&mirrors->arrivals);
}
