#include "partition/export_parts.h"

enum {
    PART_WAIT_MS = 500,
};

/* A lease is copied as one that has lapsed: its holder cannot settle it in another queue. */
void export_parts_add_delivery(Wire__GroupProgress *part, struct delivery_columns *columns,
                               uint64_t seq, struct delivery_record record)
{
    size_t index = part->n_delivered_seqs;
    (part->delivered_seqs = columns->seqs)[index] = seq;
    (part->delivery_counts = columns->counts)[index] = (uint32_t)record.count;
    (part->first_delivered_at_ms = columns->first_delivered_at_ms)[index] = record.first_at_ms;
    (part->released_at_ms = columns->released_at_ms)[index] = record.released_at_ms;
    (part->delays_ms = columns->delays_ms)[index] = record.leased ? 0 : record.duration_ms;
    part->n_delivered_seqs = part->n_delivery_counts = part->n_first_delivered_at_ms = index + 1;
    part->n_released_at_ms = part->n_delays_ms = index + 1;
    (part->failures = columns->failures)[index] = binary_of(record.reason);
    if (record.reason.size || part->n_failures)
        part->n_failures = index + 1;
}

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

bool export_parts_overdue(const struct partition_state *self, const struct task *task)
{
    return task->arrived_ms + PART_WAIT_MS <= self->now.steady_ms && task->reply->last_seq;
}

Wire__StoredMessages *export_parts_stored(struct task *task, uint64_t through)
{
    struct reply *reply = task->reply;
    Wire__StoredMessages *stored = task_message(task, &wire__stored_messages__descriptor);
    stored->through = through;
    stored->messages = reply_messages(reply);
    stored->only_groups = reply_column(reply, &reply->only_groups, &stored->n_only_groups);
    return stored;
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
    if (filling == FILL_WAITING && !export_parts_overdue(self, task))
        return;
    bool more = bitmap_last(&state->pinned) > reply->last_seq;
    cursor.through = more ? reply->last_seq : state->tail;
    answer_part(task, WIRE__PART__KIND_MESSAGES, export_parts_stored(task, cursor.through), cursor);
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
        for (size_t i = 0; i < page.count && work->part.n_delivered_seqs < LIMIT_PART_ROWS; i++) {
            struct delivery_record record = delivery_decode(page_row(&page, i).data);
            record.reason = binary_slice(task_copy(task, record.reason));
            export_parts_add_delivery(&work->part, &work->columns, page_place(&page, i).key,
                                      record);
        }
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
    uint64_t after, tail;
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
    if (row->place.key <= columns->after || !dedup_row_counts(columns->state, row))
        return VISIT_ON;
    VECTOR_PUSH(&columns->sizes, (uint32_t)row->data.size);
    VECTOR_PUSH(&columns->seqs, row->place.key);
    VECTOR_PUSH(&columns->times_ms,
                timeline_time_of(&columns->state->producers.timeline, row->place.number));
    buffer_append(&columns->ids, row->data.data, row->data.size);
    return VISIT_ON;
}

/* The ids need no copy: one leaves the memory only for the end of the paged ones, and leaves those
 * only once its window has passed or an operator has had it forgotten. */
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
                                .after = cursor.dedup_seq,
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

void export_parts_read(struct partition_state *self, struct task *task,
                       const struct export_state *state, Wire__ExportCursor cursor)
{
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
