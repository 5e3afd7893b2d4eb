/* Answering the steps of an export: cutting the partition, and reading the cut a part at a time.
 * journal/export_state.h says what a cut is. */
#include "journal/changes.h"
#include "journal/seqs.h"
#include "journal/trimming.h"
#include "partition/handlers.h"
#include "proto/part.h"

enum {
    MAX_EXPORTS = 16,
    TRANSFER_WAIT_MS = 1000,
    PART_WAIT_MS = 500, /* scattered messages are slow to gather: a part goes with what it has */
};

/* ---- Beginning and cutting */

static bool check_room(struct partition_state *self, struct task *task)
{
    if (self->env->table_bytes > self->env->table_limit_bytes)
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the node has no room for an export; wait for others to end, or raise "
                  "--max-memory");
    return !task->concluded;
}

static void begin(struct partition_state *self, struct task *task)
{
    const Wire__Export *asked = task->request->export_partition;
    if (!exports_find(self, asked->id)) {
        if (self->exports.count == MAX_EXPORTS)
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

static void copy_done(struct partition_state *self, uint64_t id, const struct group *group)
{
    Wire__GroupProgress part = WIRE__GROUP_PROGRESS__INIT;
    part.id = group->id;
    part.expired = group->expired;
    part.dead_lettered = group->dead_lettered;
    for (size_t at = 0; !at || at < group->done.count; at += LIMIT_PART_ROWS) {
        size_t count = lesser(group->done.count - at, LIMIT_PART_ROWS);
        part.done = count ? seqs_encode(group->done.items + at, count) : NULL;
        part.n_done = 2 * count;
        keep_part(self, id, &part);
        free(part.done);
        part.expired = part.dead_lettered = 0;
    }
}

struct delivery_columns {
    uint64_t seqs[LIMIT_PART_ROWS];
    uint64_t first_delivered_at_ms[LIMIT_PART_ROWS];
    uint64_t released_at_ms[LIMIT_PART_ROWS];
    uint32_t counts[LIMIT_PART_ROWS];
    uint64_t delays_ms[LIMIT_PART_ROWS];
};

/* A lease is copied as one that has lapsed: its holder cannot settle it in another queue. */
static void copy_deliveries(struct partition_state *self, uint64_t id, const struct group *group)
{
    struct delivery_columns *columns = memory_resize(NULL, sizeof(*columns));
    Wire__GroupProgress part = WIRE__GROUP_PROGRESS__INIT;
    part.id = group->id;
    part.delivered_seqs = columns->seqs;
    part.delivery_counts = columns->counts;
    part.first_delivered_at_ms = columns->first_delivered_at_ms;
    part.released_at_ms = columns->released_at_ms;
    part.delays_ms = columns->delays_ms;
    for (const struct delivery *delivery = group->deliveries; delivery;) {
        size_t count = 0;
        for (; delivery && count < LIMIT_PART_ROWS; delivery = delivery->hh.next, count++) {
            columns->seqs[count] = delivery->seq;
            columns->counts[count] = delivery->count;
            columns->first_delivered_at_ms[count] = delivery->first_at_ms;
            columns->released_at_ms[count] = delivery->leased ? 0 : delivery->released_at_ms;
            columns->delays_ms[count] = delivery->leased ? 0 : delivery->duration_ms;
        }
        part.n_delivered_seqs = part.n_delivery_counts = part.n_first_delivered_at_ms = count;
        part.n_released_at_ms = part.n_delays_ms = count;
        keep_part(self, id, &part);
    }
    free(columns);
}

static void cut(struct partition_state *self, struct task *task, struct export_state *state)
{
    if (!state->cut) {
        if (!check_room(self, task))
            return;
        trimming_drop_now(self);
        Journal__Change change = CHANGE(EXPORT_CUT, .number = state->id, .seq = self->commit);
        struct ranges stored = seqs_missing(&self->dropped, 1, self->commit, UINT64_MAX);
        change_record(self, &change);
        change_record_seqs(self, &change, &stored);
        ranges_free(&stored);
        VECTOR_EACH (group, &self->groups) {
            copy_done(self, state->id, *group);
            copy_deliveries(self, state->id, *group);
        }
        state->journal_seq = journal_position(&self->journal);
    }
    task_set_count(task, ranges_size(&state->pinned));
    task_wrote(self, task);
}

/* ---- Reading. A cut that is committed never changes, so these answers need no fence. */

static void answer_part(struct task *task, Wire__Part__KindCase kind, void *contents,
                        Wire__ExportCursor next)
{
    Wire__Exported *exported = task_message(task, &wire__exported__descriptor);
    exported->part = task_message(task, &wire__part__descriptor);
    exported->part->kind_case = kind;
    exported->part->messages = contents; /* the kinds share one pointer */
    exported->next = memcpy(task_allocate(task, 1, sizeof(next)), &next, sizeof(next));
    task->response.result_case = WIRE__RESPONSE__RESULT_EXPORTED;
    task->response.exported = exported;
    task->concluded = true;
}

/* For a journal that is intact, and yet contradicts itself or the log. */
static void fail_unsound(struct partition_state *self, struct task *task)
{
    task_fail(self, task, WIRE__STATUS__DAMAGED,
              "the export's record does not fit the partition; run the export again");
}

static struct ranges first_pinned(const struct export_state *state)
{
    struct ranges seqs = {0};
    uint64_t room = LIMIT_ANSWER_MESSAGES;
    for (size_t i = 0; i < state->pinned.count && room; i++) {
        struct range range = state->pinned.items[i];
        uint64_t count = lesser(range.last - range.first + 1, room);
        ranges_add(&seqs, range.first, range.first + count - 1);
        room -= count;
    }
    return seqs;
}

static void read_messages(struct partition_state *self, struct task *task,
                          const struct export_state *state, Wire__ExportCursor cursor)
{
    if (!task->reply) {
        if (!reply_may_begin(self))
            return;
        task->reply = reply_create(0, first_pinned(state), 0);
        task->reply->for_export = true;
    }
    struct reply *reply = task->reply;
    enum filling filling = reply_fill(self, reply);
    if (filling == FILL_DAMAGED) {
        task_fail_damaged(self, task, reply->passed + 1);
        return;
    }
    if (filling == FILL_TRIMMED) {
        fail_unsound(self, task);
        return;
    }
    bool overdue = task->arrived_ms + PART_WAIT_MS <= self->now.steady_ms;
    if (filling == FILL_WAITING && !(overdue && reply->last_seq))
        return;
    bool more = ranges_search(&state->pinned, reply->last_seq + 1) < state->pinned.count;
    Wire__StoredMessages *stored = task_message(task, &wire__stored_messages__descriptor);
    stored->through = cursor.through = more ? reply->last_seq : state->tail;
    stored->messages = reply_messages(reply);
    stored->only_groups = reply_column(reply, &reply->only_groups, &stored->n_only_groups);
    answer_part(task, WIRE__PART__KIND_MESSAGES, stored, cursor);
}

static void read_group(struct partition_state *self, struct task *task,
                       const struct export_state *state, Wire__ExportCursor cursor)
{
    ProtobufCBinaryData part = state->group_parts.items[cursor.group_parts++];
    Wire__GroupProgress *progress =
        arena_decode(&task->arena, &wire__group_progress__descriptor, part.data, part.len);
    if (progress)
        answer_part(task, WIRE__PART__KIND_GROUP, progress, cursor);
    else
        fail_unsound(self, task);
}

/* The table needs no copy: an id leaves it only once it is of no use, and oldest first. */
static void read_dedup_ids(struct partition_state *self, struct task *task,
                           const struct export_state *state, Wire__ExportCursor cursor)
{
    const struct dedup *dedup = &self->producers.dedup;
    uint64_t first = dedup_place_after(dedup, binary_slice(cursor.dedup_id), cursor.dedup_seq);
    size_t count = 0;
    size_t size = 0;
    const struct dedup_id *id;
    for (uint64_t place = first; count < LIMIT_PART_ROWS && size < LIMIT_ANSWER_BYTES &&
                                 (id = dedup_next(dedup, &place, state->tail));
         count++)
        size += id->size;
    if (!count) {
        answer_part(task, WIRE__PART__KIND_END, task_message(task, &wire__empty__descriptor),
                    cursor);
        return;
    }
    Wire__DedupIds *ids = task_message(task, &wire__dedup_ids__descriptor);
    ids->n_sizes = ids->n_seqs = ids->n_times_ms = count;
    ids->sizes = task_allocate(task, count, sizeof(*ids->sizes));
    ids->seqs = task_allocate(task, count, sizeof(*ids->seqs));
    ids->times_ms = task_allocate(task, count, sizeof(*ids->times_ms));
    ids->ids.data = task_allocate(task, size, 1);
    for (size_t i = 0; i < count && (id = dedup_next(dedup, &first, state->tail)); i++) {
        ids->sizes[i] = id->size;
        ids->seqs[i] = cursor.dedup_seq = id->seq;
        ids->times_ms[i] = timeline_time_of(&self->producers.timeline, id->time_ms);
        cursor.dedup_id.data = memcpy(ids->ids.data + ids->ids.len, id->bytes, id->size);
        cursor.dedup_id.len = id->size;
        ids->ids.len += id->size;
    }
    answer_part(task, WIRE__PART__KIND_DEDUP_IDS, ids, cursor);
}

static void pass(struct partition_state *self, const struct export_state *state, uint64_t seq)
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
    pass(self, state, cursor.through);
    task->journal_seq = state->journal_seq;
    if (state->tail > self->commit ||
        ranges_search(&state->pinned, state->tail + 1) < state->pinned.count)
        fail_unsound(self, task);
    else if (cursor.through < state->tail)
        read_messages(self, task, state, cursor);
    else if (cursor.group_parts < state->group_parts.count)
        read_group(self, task, state, cursor);
    else
        read_dedup_ids(self, task, state, cursor);
}

void handle_export(struct partition_state *self, struct task *task)
{
    const Wire__Export *asked = task->request->export_partition;
    struct export_state *state = exports_find(self, asked->id);
    if (state)
        state->ends_at_ms = 0;
    if (asked->step == WIRE__EXPORT__STEP__KEEP) {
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
        pass(self, state, 0);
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
        if (!state->ends_at_ms)
            state->ends_at_ms = self->now.steady_ms + state->timeout_ms;
        if (state->ends_at_ms > self->now.steady_ms)
            state_wake(self, state->ends_at_ms);
        else
            change_record(self, &(Journal__Change)CHANGE(EXPORT_ENDED, .number = state->id));
    }
}
