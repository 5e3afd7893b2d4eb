/* Answering the steps of an export: cutting the partition, and holding the cut while it is read.
 * journal/export_state.h says what a cut is. */
#include "journal/changes.h"
#include "journal/seqs.h"
#include "journal/trimming.h"
#include "partition/export_parts.h"
#include "partition/handlers.h"
#include "proto/part.h"

enum {
    MAX_EXPORTS = 16,
    TRANSFER_WAIT_MS = 1000,
    PART_REASON_BYTES = 256 << 10,
};

static bool check_room(struct partition_state *self, struct task *task)
{
    if (self->env->index_bytes > self->env->waiting_limit_bytes)
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the node has no room for an export; wait for others to end, or raise "
                  "--max-memory");
    return !task->concluded;
}

static void begin(struct partition_state *self, struct task *task)
{
    const Wire__Export *asked = task->request->export_partition;
    if (!exports_find(self, asked->id)) {
        if (self->exports.count >= MAX_EXPORTS)
            task_fail(self, task, WIRE__STATUS__FULL,
                      "%d exports of the queue are under way; wait for one to end", MAX_EXPORTS);
        if (task->concluded || !check_room(self, task))
            return;
        uint64_t timeout_ms =
            lesser(greater(asked->patience_ms, EXPORT_TIMEOUT_LEAST_MS), EXPORT_TIMEOUT_MOST_MS);
        change_record(self, &(Journal__Change)CHANGE(EXPORT_BEGUN, .number = asked->id,
                                                     .duration_ms = (uint32_t)timeout_ms,
                                                     .holds_transfers = asked->hold_moves));
    }
    if (!asked->hold_moves || !self->transfer.seqs.count)
        task_wrote(self, task);
    else if (task->arrived_ms + TRANSFER_WAIT_MS > self->now.steady_ms)
        state_wake(self, task->arrived_ms + TRANSFER_WAIT_MS);
    else
        task_fail(self, task, WIRE__STATUS__BUSY,
                  "dead letters are on their way from the queue and have not arrived; see `shardq "
                  "status`, or export the queue by itself");
}

static void keep_part(struct partition_state *self, uint64_t id, const Wire__GroupProgress *part)
{
    struct buffer encoded = {0};
    binary_encode(&encoded, &part->base);
    change_record(self, &(Journal__Change)CHANGE(EXPORT_GROUP, .number = id,
                                                 .answer = binary_of(buffer_slice(&encoded))));
    buffer_free(&encoded);
}

/* It leaves out the dropped messages above the pointer, since no part will list those. */
static void copy_done(struct partition_state *self, uint64_t id, const struct group *group)
{
    Wire__GroupProgress part = WIRE__GROUP_PROGRESS__INIT;
    part.id = group->id;
    part.expired = group->expired;
    part.dead_lettered = group->dead_lettered;
    struct bitmap done = bitmap_copy(&group->done);
    bitmap_subtract(&done, &self->dropped);
    bitmap_add(&done, 1, group_pointer(group));
    for (uint64_t first = 0; first < BITMAP_END;) {
        struct seq_steps steps = seqs_encode(&done, &first, LIMIT_PART_ROWS);
        part.done = steps.items;
        part.n_done = steps.count;
        keep_part(self, id, &part);
        free(part.done);
        part.expired = part.dead_lettered = 0;
    }
    Wire__Position position = commit_position(group);
    part.n_done = 0;
    part.committed = &position;
    if (group->commit.made)
        keep_part(self, id, &part);
    bitmap_free(&done);
}

/* Those in pages are not read now. The export is given the same pages, which never change. */
static void copy_deliveries(struct partition_state *self, uint64_t id, const struct group *group)
{
    table_copy(&self->pages, group_table(group, TABLE(DELIVERIES)),
               (struct table_name){TABLE(EXPORTED_DELIVERIES), group->id, id});
    struct delivery_columns *columns = memory_resize(NULL, sizeof(*columns));
    for (const struct delivery *delivery = group->deliveries; delivery;) {
        Wire__GroupProgress part = WIRE__GROUP_PROGRESS__INIT;
        part.id = group->id;
        for (size_t reason_bytes = 0; delivery && part.n_delivered_seqs < LIMIT_PART_ROWS &&
                                      reason_bytes < PART_REASON_BYTES;
             delivery = delivery->hh.next) {
            export_parts_add_delivery(&part, columns, delivery->seq,
                                      delivery_record_of(delivery, 0));
            reason_bytes += delivery_reason(delivery).size;
        }
        part_guard_delays(&part);
        keep_part(self, id, &part);
    }
    free(columns);
}

bool export_cut(struct partition_state *self, struct task *task, uint64_t id)
{
    if (!check_room(self, task))
        return false;
    trimming_drop_now(self);
    Journal__Change change = CHANGE(EXPORT_CUT, .number = id, .seq = self->commit);
    struct bitmap stored = bitmap_absent(&self->dropped, 1, self->commit, UINT64_MAX);
    change_record(self, &change);
    change_record_seqs(self, &change, &stored);
    bitmap_free(&stored);
    VECTOR_EACH (group, &self->groups) {
        copy_done(self, id, *group);
        copy_deliveries(self, id, *group);
    }
    exports_find(self, id)->journal_seq = journal_position(&self->journal);
    return true;
}

static void cut(struct partition_state *self, struct task *task, const struct export_state *state)
{
    if (!state->cut && !export_cut(self, task, state->id))
        return;
    task_set_count(task, state->pinned.count);
    task_wrote(self, task);
}

void export_pass(struct partition_state *self, const struct export_state *state, uint64_t seq)
{
    if (state->holds_transfers || seq > state->passed)
        change_record(self, &(Journal__Change)CHANGE(EXPORT_PASSED, .number = state->id,
                                                     .seq = greater(seq, state->passed)));
}

static void read_part(struct partition_state *self, struct task *task,
                      const struct export_state *state)
{
    const Wire__ExportCursor *given = task->request->export_partition->cursor;
    Wire__ExportCursor cursor = given ? *given : (Wire__ExportCursor)WIRE__EXPORT_CURSOR__INIT;
    if (cursor.through < state->passed || cursor.through > state->tail) {
        task_fail(self, task, WIRE__STATUS__INVALID, "the export does not go on from that cursor");
        return;
    }
    export_pass(self, state, cursor.through);
    task->journal_seq = state->journal_seq;
    export_parts_read(self, task, state, cursor);
}

void handle_export(struct partition_state *self, struct task *task)
{
    const Wire__Export *asked = task->request->export_partition;
    struct export_state *state = exports_find(self, asked->id);
    if (state)
        state->ends_at_ms = 0;
    if (mirrors_find(self, asked->id)) {
        task_fail(self, task, WIRE__STATUS__INVALID, "that id is a mirror's; choose another");
    } else if (asked->step == WIRE__EXPORT__STEP__KEEP) {
        task->concluded = true;
    } else if (asked->step == WIRE__EXPORT__STEP__BEGIN) {
        begin(self, task);
    } else if (asked->step == WIRE__EXPORT__STEP__END) {
        if (state)
            change_record(self, &(Journal__Change)CHANGE(EXPORT_ENDED, .number = asked->id));
        task_wrote(self, task);
    } else if (!state) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "the export was silent for too long, and its messages have been let go; run it "
                  "again, with a longer --timeout if that recurs");
    } else if (asked->step == WIRE__EXPORT__STEP__CUT) {
        cut(self, task, state);
    } else if (asked->step == WIRE__EXPORT__STEP__RESUME && state->cut) {
        export_pass(self, state, 0);
        task_wrote(self, task);
    } else if (asked->step == WIRE__EXPORT__STEP__READ && state->cut) {
        read_part(self, task, state);
    } else {
        task_fail(self, task, WIRE__STATUS__INVALID, "the export has no such step now");
    }
}

void export_end_silent(struct partition_state *self)
{
    for (size_t i = self->exports.count; i-- > 0;) {
        struct export_state *state = &self->exports.items[i];
        if (mirrors_find(self, state->id))
            continue;
        if (!state->ends_at_ms)
            state->ends_at_ms = self->now.steady_ms + state->timeout_ms;
        if (state->ends_at_ms > self->now.steady_ms)
            state_wake(self, state->ends_at_ms);
        else
            change_record(self, &(Journal__Change)CHANGE(EXPORT_ENDED, .number = state->id));
    }
}
