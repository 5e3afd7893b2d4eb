#include "partition/task.h"

#include "consumer/recall.h"
#include "proto/delays.h"
#include "proto/formats.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    ERROR_BYTES = 400,
    BUSY_RETRY_MS = 5,
};

struct task *task_create(struct call *call, struct instant now)
{
    struct task *task = NEW(struct task);
    task->call = call;
    task->request = call->request;
    task->arrived_ms = now.steady_ms;
    wire__response__init(&task->response);
    return task;
}

void *task_allocate(struct task *task, size_t count, size_t size)
{
    return memory_must(arena_allocate(&task->arena, count * size));
}

void *task_message(struct task *task, const ProtobufCMessageDescriptor *type)
{
    void *message = task_allocate(task, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

ProtobufCBinaryData task_copy(struct task *task, struct slice bytes)
{
    if (!bytes.size)
        return (ProtobufCBinaryData){0};
    return (ProtobufCBinaryData){
        bytes.size, memcpy(task_allocate(task, bytes.size, 1), bytes.data, bytes.size)};
}

void task_wrote(struct partition_state *self, struct task *task)
{
    task->concluded = true;
    task->journal_seq = journal_position(&self->journal);
}

void task_looked(struct partition_state *self, struct task *task)
{
    task_wrote(self, task);
    task->fenced = true;
    task->fence = ledger_fence(self->ledger);
}

void task_appended(struct partition_state *self, struct task *task)
{
    task->concluded = true;
    task->message_seq = log_tail(self->messages);
}

void task_fail(struct partition_state *self, struct task *task, Wire__Status status,
               const char *format, ...)
{
    task->response.status = status;
    task->response.error = task_allocate(task, ERROR_BYTES, 1);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(task->response.error, ERROR_BYTES, format, arguments);
    va_end(arguments);
    if (status == WIRE__STATUS__BUSY) {
        task->response.retry_after_ms = BUSY_RETRY_MS;
        task->concluded = true;
    } else {
        task_looked(self, task);
    }
}

void task_warn(struct task *task, const char *warning)
{
    Wire__Response *response = &task->response;
    char **warnings = task_allocate(task, response->n_warnings + 1, sizeof(*warnings));
    for (size_t i = 0; i < response->n_warnings; i++) {
        if (response->warnings[i] == warning)
            return;
        warnings[i] = response->warnings[i];
    }
    warnings[response->n_warnings++] = (char *)warning;
    response->warnings = warnings;
}

void task_fail_damaged(struct partition_state *self, struct task *task, uint64_t seq)
{
    if (!seq) {
        task_fail(
            self, task, WIRE__STATUS__DAMAGED,
            "a page of the queue's dedup ids or delivery counts is damaged and no replica has an "
            "intact copy; to forget those and go on, run: shardq queue skip %.*s --damaged",
            (int)self->queue->name.len, (const char *)self->queue->name.data);
        return;
    }
    const struct bitmap *damaged = state_damaged(self);
    struct range range = {seq, seq};
    if (bitmap_has(damaged, seq))
        range = bitmap_run_around(damaged, seq);
    task_fail(self, task, WIRE__STATUS__DAMAGED,
              "messages %" PRIu64 " to %" PRIu64 " are damaged and no replica has an intact copy; "
              "to give them up and go on, run: shardq queue skip %.*s --damaged",
              range.first, range.last, (int)self->queue->name.len,
              (const char *)self->queue->name.data);
}

/* A nack does not wait for a read, so a message that is not in memory counts as new. */
static uint64_t age_of_oldest(struct partition_state *self, const Wire__Settle *settle)
{
    const struct group *group = state_group(self, settle->group_id);
    uint64_t seq = UINT64_MAX;
    for (size_t i = 0; group && i < settle->n_seqs; i++)
        if (settle->seqs[i] < seq && group_delivery(group, settle->seqs[i]))
            seq = settle->seqs[i];
    struct stored_message message;
    if (seq > self->commit || state_read(self, seq, LOG_SINGLE, &message) != READ_DONE)
        return 0;
    return self->now.wall_ms - lesser(message.time_ms, self->now.wall_ms);
}

/* An import is not judged, since it restores what has been acknowledged already. */
static void check_against_ttl(struct partition_state *self, struct task *task, uint64_t delay_ms)
{
    const Wire__Request *request = task->request;
    struct delay_verdict verdict = {0};
    if (request->op_case == WIRE__REQUEST__OP_ENQUEUE)
        verdict = delays_judge_batch(self->settings, request->enqueue, self->now.wall_ms);
    else if (request->op_case == WIRE__REQUEST__OP_SETTLE && delay_ms)
        verdict =
            delays_judge_nack(self->settings, age_of_oldest(self, request->settle) + delay_ms);
    if (verdict.refusal)
        task_fail(self, task, WIRE__STATUS__INVALID, "%s", verdict.refusal);
    if (verdict.warning)
        task_warn(task, verdict.warning);
}

bool task_check_delay(struct partition_state *self, struct task *task, uint64_t delay_ms)
{
    /* An earlier client's nack of 2^32 - 1 ms looks like a long delay that is missing. */
    bool missing = !delay_ms && task->request->op_case == WIRE__REQUEST__OP_SETTLE &&
                   task->request->settle->duration_ms;
    if (missing)
        task_fail(self, task, WIRE__STATUS__INVALID, "that delay needs a newer client; upgrade it");
    else if (delay_ms > LIMIT_DELAY_MS)
        task_fail(self, task, WIRE__STATUS__INVALID, DELAY_REFUSAL);
    else if (delay_ms > LIMIT_SHORT_DELAY_MS && self->env->format < FORMAT_OF_LONG_DELAYS)
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a delay of more than 12 hours needs a newer format; upgrade every node, and run "
                  "`shardq upgrade finalize`");
    else if (self->settings->ttl_ms)
        check_against_ttl(self, task, delay_ms);
    return !task->concluded;
}

bool task_check_format(struct partition_state *self, struct task *task, uint32_t format,
                       const char *what)
{
    if (self->env->format < format)
        task_fail(self, task, WIRE__STATUS__UNSUPPORTED,
                  "%s needs a newer format than the cluster's; upgrade every node, and run `shardq "
                  "upgrade finalize`",
                  what);
    return !task->concluded;
}

bool task_check_columns(struct partition_state *self, struct task *task, const Wire__Batch *batch)
{
    if (batch && (batch->n_timestamp_steps || batch->n_extra_sizes) &&
        !task_check_format(self, task, FORMAT_OF_LOGS, "a message from Kafka"))
        return false;
    uint64_t longest_ms = 0;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; batch && batch->n_delays_ms && batch_next(&cursor, &row);)
        longest_ms = greater(longest_ms, row.due_at_ms > self->now.wall_ms
                                             ? row.due_at_ms - self->now.wall_ms
                                             : row.delay_ms);
    return task_check_delay(self, task, longest_ms);
}

bool task_recall(struct partition_state *self, struct task *task, struct group *group,
                 const struct bitmap *seqs)
{
    enum reading reading = recall_deliveries(self, group, &task->recall, seqs);
    if (reading == READ_DAMAGED)
        task_fail_damaged(self, task, 0);
    return reading == READ_DONE;
}

/* The list is a ring by `prev`. */
bool task_has_sibling(const struct task *task, uint64_t number)
{
    bool enqueues = task->request->op_case == WIRE__REQUEST__OP_ENQUEUE;
    for (const struct task *other = task->prev; other != task; other = other->prev)
        if (other->request->session == task->request->session && other->request->number == number &&
            (other->request->op_case == WIRE__REQUEST__OP_ENQUEUE) == enqueues)
            return true;
    return false;
}

bool task_follows_enqueue(const struct task *task)
{
    for (const struct task *other = task; other->prev->next; other = other->prev)
        if (other->prev->request->session == task->request->session &&
            other->prev->request->op_case == WIRE__REQUEST__OP_ENQUEUE)
            return true;
    return false;
}

void task_set_count(struct task *task, uint64_t count)
{
    task->response.result_case = WIRE__RESPONSE__RESULT_COUNT;
    task->response.count = count;
}

Wire__Messages *task_set_messages(struct task *task)
{
    if (!task->reply)
        task->reply = reply_create(0, (struct bitmap){0}, 0);
    task->response.result_case = WIRE__RESPONSE__RESULT_MESSAGES;
    task->response.messages = reply_messages(task->reply);
    return task->response.messages;
}

struct group *task_group(struct partition_state *self, struct task *task)
{
    const Wire__Queue *queue = self->queue;
    struct slice name = binary_slice(task->request->group);
    if (!name.size)
        name = slice_of_text(DEFAULT_GROUP);
    for (size_t i = 0; i < queue->n_groups; i++)
        if (slice_equal(name, binary_slice(queue->groups[i]->name)))
            return state_group_or_new(self, queue->groups[i]->id);
    if (!name_valid(name.data, name.size))
        task_fail(self, task, WIRE__STATUS__INVALID, "a group's name is " NAME_RULE);
    else
        task_fail(self, task, WIRE__STATUS__NO_GROUP,
                  "the queue has no group %.*s; create it with: shardq group create %.*s %.*s",
                  (int)name.size, (const char *)name.data, (int)queue->name.len,
                  (const char *)queue->name.data, (int)name.size, (const char *)name.data);
    return NULL;
}

void task_yield_turn(struct partition_state *self, const struct task *task)
{
    VECTOR_EACH (group, &self->groups)
        if ((*group)->taker == task)
            (*group)->taker = NULL;
}

void task_start_over(struct partition_state *self, struct task *task)
{
    reply_destroy(self, task->reply);
    task->reply = NULL;
    task_yield_turn(self, task);
}

bool task_may_answer(const struct partition_state *self, const struct task *task)
{
    return task->message_seq <= self->commit &&
           task->journal_seq <= log_commit(self->journal.log) &&
           (!task->fenced || ledger_confirmed(self->ledger, task->fence));
}

void task_answer(struct partition_state *self, struct task *task)
{
    task->call->bodies = task->reply ? reply_share_bodies(task->reply) : NULL;
    self->env->answer(self->env->context, task->call, &task->response);
    task_start_over(self, task);
    if (task->work && task->release_work)
        task->release_work(task);
    bitmap_free(&task->found);
    recall_clear(&task->recall);
    dedup_lookup_free(&task->dedup);
    arena_free(&task->arena);
    free(task);
}

void task_dismiss(struct partition_state *self, struct task *task, Wire__Status status)
{
    wire__response__init(&task->response);
    task->response.status = status;
    task_answer(self, task);
}
