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
    if (self->env->session_bytes > self->env->session_limit_bytes)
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
    for (uint64_t first = 0; first < BITMAP_END;) {
        struct seq_steps steps = seqs_encode(&group->done, &first, LIMIT_PART_ROWS);
        part.done = steps.items;
        part.n_done = steps.count;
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
static void add_delivery(Wire__GroupProgress *part, struct delivery_columns *columns, uint64_t seq,
                         struct delivery_record record)
{
    size_t index = part->n_delivered_seqs;
    (part->delivered_seqs = columns->seqs)[index] = seq;
    (part->delivery_counts = columns->counts)[index] = (uint32_t)record.count;
    (part->first_delivered_at_ms = columns->first_delivered_at_ms)[index] = record.first_at_ms;
    (part->released_at_ms = columns->released_at_ms)[index] = record.released_at_ms;
    (part->delays_ms = columns->delays_ms)[index] = record.leased ? 0 : record.duration_ms;
    part->n_delivered_seqs = part->n_delivery_counts = part->n_first_delivered_at_ms = index + 1;
    part->n_released_at_ms = part->n_delays_ms = index + 1;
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
        for (; delivery && part.n_delivered_seqs < LIMIT_PART_ROWS; delivery = delivery->hh.next)
            add_delivery(&part, columns, delivery->seq, delivery_record_of(delivery, 0));
        part_guard_delays(&part);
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
        struct bitmap stored = bitmap_absent(&self->dropped, 1, self->commit, UINT64_MAX);
        change_record(self, &change);
        change_record_seqs(self, &change, &stored);
        bitmap_free(&stored);
        VECTOR_EACH (group, &self->groups) {
            copy_done(self, state->id, *group);
            copy_deliveries(self, state->id, *group);
        }
        state->journal_seq = journal_position(&self->journal);
    }
    task_set_count(task, state->pinned.count);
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

static void read_messages(struct partition_state *self, struct task *task,
                          const struct export_state *state, Wire__ExportCursor cursor)
{
    if (!task->reply) {
        if (!reply_may_begin(self))
            return;
        task->reply = reply_create(0, bitmap_lowest(&state->pinned, 0, LIMIT_ANSWER_MESSAGES), 0);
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
    bool more = bitmap_last(&state->pinned) > reply->last_seq;
    Wire__StoredMessages *stored = task_message(task, &wire__stored_messages__descriptor);
    stored->through = cursor.through = more ? reply->last_seq : state->tail;
    stored->messages = reply_messages(reply);
    stored->only_groups = reply_column(reply, &reply->only_groups, &stored->n_only_groups);
    answer_part(task, WIRE__PART__KIND_MESSAGES, stored, cursor);
}

/* The files of the export's tables are numbered in the order of the groups' ids, and then from the
 * oldest on, so that an import meets a delivery's newest row last. Gives the one with `*number`, or
 * else NULL, and takes their count from `*number`. */
static const struct page_file *find_file(const struct partition_state *self, uint64_t id,
                                         size_t *number, struct table **table)
{
    for (uint32_t after = 0;; after = (*table)->name.group) {
        *table = NULL;
        VECTOR_EACH (each, &self->pages.tables)
            if ((*each)->name.kind == TABLE(EXPORTED_DELIVERIES) && (*each)->name.export == id &&
                (*each)->name.group > after &&
                (!*table || (*each)->name.group < (*table)->name.group))
                *table = *each;
        if (!*table)
            return NULL;
        VECTOR_EACH (run, &(*table)->runs) {
            if (*number < run->files.count)
                return &run->files.items[*number];
            *number -= run->files.count;
        }
    }
}

struct paged_part {
    Wire__GroupProgress part;
    struct delivery_columns columns;
};

/* A row that no longer counted at the cut is overruled by the parts that follow these. */
static void read_paged_deliveries(struct partition_state *self, struct task *task,
                                  struct table *table, const struct page_file *file,
                                  Wire__ExportCursor cursor)
{
    struct paged_part *work = task->work;
    if (!work) {
        work = task->work = task_allocate(task, 1, sizeof(*work));
        wire__group_progress__init(&work->part);
        work->part.id = table->name.group;
    }
    for (struct page page; task->searched < file->pages; task->searched++) {
        enum reading reading =
            table_read_page(&self->pages, table, file->first_page + task->searched, &page);
        if (reading == READ_DAMAGED)
            task_fail_damaged(self, task, 0);
        if (reading != READ_DONE) {
            table_read_ahead(&self->pages, file, file->first_page + task->searched);
            return;
        }
        for (size_t i = 0; i < page.count && work->part.n_delivered_seqs < LIMIT_PART_ROWS; i++)
            add_delivery(&work->part, &work->columns, page_place(&page, i).key,
                         delivery_decode(page_row(&page, i).data));
    }
    cursor.group_parts++;
    part_guard_delays(&work->part);
    answer_part(task, WIRE__PART__KIND_GROUP, &work->part, cursor);
}

static void read_group(struct partition_state *self, struct task *task, ProtobufCBinaryData part,
                       Wire__ExportCursor cursor)
{
    cursor.group_parts++;
    Wire__GroupProgress *progress =
        arena_decode(&task->arena, &wire__group_progress__descriptor, part.data, part.len);
    if (progress)
        answer_part(task, WIRE__PART__KIND_GROUP, progress, cursor);
    else
        fail_unsound(self, task);
}

/* A part's dedup ids, as they are found. */
struct id_columns {
    const struct partition_state *state;
    uint64_t tail;
    struct search search;
    VECTOR(uint32_t) sizes;
    VECTOR(uint64_t) seqs, times_ms;
    struct buffer ids;
};

static void release_ids(struct task *task)
{
    struct id_columns *columns = task->work;
    VECTOR_FREE(&columns->sizes);
    VECTOR_FREE(&columns->seqs);
    VECTOR_FREE(&columns->times_ms);
    buffer_free(&columns->ids);
}

static enum visit add_id(void *context, const struct row *row)
{
    struct id_columns *columns = context;
    if (row->place.key > columns->tail || columns->seqs.count == LIMIT_PART_ROWS ||
        columns->ids.size >= LIMIT_ANSWER_BYTES)
        return VISIT_END;
    if (!dedup_row_counts(columns->state, row))
        return VISIT_ON;
    VECTOR_PUSH(&columns->sizes, (uint32_t)row->data.size);
    VECTOR_PUSH(&columns->seqs, row->place.key);
    VECTOR_PUSH(&columns->times_ms,
                timeline_time_of(&columns->state->producers.timeline, row->place.number));
    buffer_append(&columns->ids, row->data.data, row->data.size);
    return VISIT_ON;
}

/* The ids need no copy: one leaves the memory only for the end of the paged ones, and leaves those
 * only once it is of no use. */
static enum reading find_ids(struct partition_state *self, struct id_columns *columns,
                             Wire__ExportCursor cursor)
{
    enum reading reading = table_search(&self->pages, table_find(&self->pages, DEDUP_LOG_TABLE),
                                        &columns->search, add_id, columns);
    if (reading != READ_DONE || columns->seqs.count)
        return reading;
    const struct dedup *dedup = &self->producers.dedup;
    uint64_t place = dedup_place_after(dedup, binary_slice(cursor.dedup_id), cursor.dedup_seq);
    for (const struct dedup_id *id; (id = dedup_next(dedup, &place, columns->tail));)
        if (add_id(columns, &(struct row){{id->seq, id->time_ms}, {id->bytes, id->size}}) ==
            VISIT_END)
            break;
    return READ_DONE;
}

static void read_dedup_ids(struct partition_state *self, struct task *task,
                           const struct export_state *state, Wire__ExportCursor cursor)
{
    struct id_columns *columns = task->work;
    if (!columns) {
        columns = task->work = task_allocate(task, 1, sizeof(*columns));
        task->release_work = release_ids;
        *columns =
            (struct id_columns){.state = self,
                                .tail = state->tail,
                                .search = {.from = {lesser(cursor.dedup_seq, state->tail) + 1, 0},
                                           .last_key = UINT64_MAX}};
    }
    enum reading reading = find_ids(self, columns, cursor);
    if (reading == READ_DAMAGED)
        task_fail_damaged(self, task, 0);
    if (reading != READ_DONE)
        return;
    if (!columns->seqs.count) {
        answer_part(task, WIRE__PART__KIND_END, task_message(task, &wire__empty__descriptor),
                    cursor);
        return;
    }
    Wire__DedupIds *ids = task_message(task, &wire__dedup_ids__descriptor);
    ids->n_sizes = ids->n_seqs = ids->n_times_ms = columns->seqs.count;
    ids->sizes = columns->sizes.items;
    ids->seqs = columns->seqs.items;
    ids->times_ms = columns->times_ms.items;
    ids->ids = binary_of(buffer_slice(&columns->ids));
    cursor.dedup_seq = VECTOR_LAST(&columns->seqs);
    cursor.dedup_id.len = VECTOR_LAST(&columns->sizes);
    cursor.dedup_id.data = ids->ids.data + ids->ids.len - cursor.dedup_id.len;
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
    size_t number = cursor.group_parts;
    struct table *table;
    const struct page_file *file = find_file(self, state->id, &number, &table);
    if (state->tail > self->commit || bitmap_last(&state->pinned) > state->tail)
        fail_unsound(self, task);
    else if (cursor.through < state->tail)
        read_messages(self, task, state, cursor);
    else if (file)
        read_paged_deliveries(self, task, table, file, cursor);
    else if (number < state->group_parts.count)
        read_group(self, task, state->group_parts.items[number], cursor);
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
