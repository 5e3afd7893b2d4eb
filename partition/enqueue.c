/* Messages coming in, from a client's session or by a transfer from another partition.
 *
 * A session's enqueues are stored in the order of their numbers, with no gap. A repeated number
 * gets its first answer again. After any refusal but BUSY every later one is refused too, or it
 * would overtake the refused messages. The answer waits only for the message log:
 * journal/producer_state.h says why that is enough. */
#include "journal/producer_state.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "proto/batch.h"
#include "proto/settings.h"

enum {
    DEDUP_SWEEP_MS = 1000
};

static void conclude(struct partition_state *self, struct task *task, const Journal__Answer *answer)
{
    size_t count = answer->duplicates.len / DUPLICATE_BYTES;
    Wire__Enqueued *enqueued = task_message(task, &wire__enqueued__descriptor);
    enqueued->first_seq = answer->first_seq;
    enqueued->n_duplicate_indexes = enqueued->n_duplicate_seqs = count;
    enqueued->duplicate_indexes = task_allocate(task, count, sizeof(uint32_t));
    enqueued->duplicate_seqs = task_allocate(task, count, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        const uint8_t *at = answer->duplicates.data + i * DUPLICATE_BYTES;
        enqueued->duplicate_indexes[i] = (uint32_t)load_le(at, DUPLICATE_INDEX_BYTES);
        enqueued->duplicate_seqs[i] = load_le(at + DUPLICATE_INDEX_BYTES, DUPLICATE_SEQ_BYTES);
    }
    task->response.result_case = WIRE__RESPONSE__RESULT_ENQUEUED;
    task->response.enqueued = enqueued;
    task_appended(self, task);
}

static void accept_batch(struct partition_state *self, struct task *task,
                         const struct produced_batch *batch)
{
    producer_state_remember(self, batch);
    if (task->request->enqueue->n_delays_ms)
        self->last_delayed_seq = greater(self->last_delayed_seq, batch->seqs.last);
    Journal__Answer answer = producer_state_answer(batch);
    conclude(self, task, &answer);
}

/* A batch of nothing but duplicates leaves no trace in the log. Its dedup ids are its answer. */
static bool accept_if_all_duplicates(struct partition_state *self, struct task *task)
{
    const Wire__Request *request = task->request;
    struct produced_batch batch = {.sender = request->session, .number = request->number};
    bool all = producers_all_duplicates(&self->producers, request->enqueue, &batch.duplicates);
    if (all)
        accept_batch(self, task, &batch);
    buffer_free(&batch.duplicates);
    return all;
}

static bool check_batch(struct partition_state *self, struct task *task)
{
    const Wire__Batch *batch = task->request->enqueue;
    const char *error = NULL;
    Wire__Status status = batch_check(batch, &error);
    if (status != WIRE__STATUS__OK)
        task_fail(self, task, status, "%s", error);
    else if (batch->dedup_ids.len && batch->n_body_sizes > LIMIT_DEDUP_BATCH_MESSAGES)
        task_fail(self, task, WIRE__STATUS__TOO_LARGE,
                  "a batch with dedup ids may have at most %d messages; split it",
                  LIMIT_DEDUP_BATCH_MESSAGES);
    else
        task_check_delays(self, task, batch);
    return !task->concluded;
}

bool enqueue_check_room(struct partition_state *self, struct task *task, size_t dedup_bytes)
{
    char why[256];
    /* Sessions and dedup ids share one memory budget. Its last quarter is kept for sessions, so
     * that consumers can still connect. */
    size_t dedup_limit = self->env->table_limit_bytes - self->env->table_limit_bytes / 4;
    if (ledger_is_full(self->ledger, why, sizeof(why)))
        task_fail(self, task, WIRE__STATUS__FULL, "%s", why);
    else if (dedup_bytes && self->env->table_bytes + dedup_bytes > dedup_limit)
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the table of dedup ids is full; wait for ids to expire, shorten the queue's "
                  "--dedup-window, or raise --max-memory");
    return !task->concluded;
}

static bool check_rate(struct partition_state *self, struct task *task)
{
    uint32_t wait_ms = throttle_admit(&self->throttle, self->settings,
                                      task->request->enqueue->n_body_sizes, self->now.steady_ms);
    if (!wait_ms)
        return true;
    task_fail(self, task, WIRE__STATUS__BUSY,
              "the queue is at its rate limit of %u messages a second; wait, or raise it with "
              "`shardq queue update --rate`",
              self->settings->rate);
    task->response.retry_after_ms = wait_ms;
    task->response.throttled = true;
    return false;
}

static void run_next(struct partition_state *self, struct task *task, struct session_state *session)
{
    if (check_batch(self, task) && !accept_if_all_duplicates(self, task) &&
        enqueue_check_room(self, task,
                           producers_dedup_cost(&self->producers, task->request->enqueue)) &&
        check_rate(self, task))
        accept_batch(self, task,
                     producers_enqueue(&self->producers, task->request, self->now.wall_ms,
                                       self->settings->delay_ms));
    if (task->response.status != WIRE__STATUS__OK && !task->response.throttled) {
        session->refusal = task->response.status;
        session->refusal_error = memory_must(strdup(task->response.error));
    }
}

void handle_enqueue(struct partition_state *self, struct task *task)
{
    struct session_state *session = idempotency_admit(self, task);
    if (!session)
        return;
    uint64_t number = task->request->number;
    uint64_t highest = answers_highest(&session->enqueues);
    const struct kept_answer *kept = answers_find(&session->enqueues, number);
    if (kept) {
        conclude(self, task, answer_decode(&task->arena, kept));
    } else if (number <= highest) {
        if (check_batch(self, task) && !accept_if_all_duplicates(self, task))
            idempotency_fail_forgotten(self, task);
    } else if (session->refusal) {
        task_fail(self, task, session->refusal, "%s", session->refusal_error);
    } else if (number > highest + 1) {
        task_fail(self, task, WIRE__STATUS__BUSY, "an earlier enqueue of this session comes first");
    } else if (!ledger_has_room(self->ledger)) {
        task_fail(self, task, WIRE__STATUS__BUSY, "too many messages are waiting for the disks");
    } else {
        run_next(self, task, session);
    }
}

/* A full disk does not refuse it: the source may be unable to drain until these have left. */
void handle_transfer(struct partition_state *self, struct task *task)
{
    if (!ledger_has_room(self->ledger))
        task_fail(self, task, WIRE__STATUS__BUSY, "too many messages are waiting for the disks");
    else if (!producers_transfer(&self->producers, task->request->transfer, self->now.wall_ms))
        task_fail(self, task, WIRE__STATUS__INVALID, "a transferred message is malformed");
    else
        task_appended(self, task);
}

static void expire_dedup_ids(struct partition_state *self)
{
    const struct timeline *timeline = &self->producers.timeline;
    struct dedup *dedup = &self->producers.dedup;
    uint64_t window_ms =
        self->settings->dedup_window_ms ? self->settings->dedup_window_ms : DEFAULT_DEDUP_WINDOW_MS;
    if (self->now.wall_ms >= window_ms)
        dedup_expire(dedup, timeline_stamp_of(timeline, self->now.wall_ms - window_ms));
    /* With no ids left no timer is needed: the commit of the next id causes a step, which sets one.
     */
    const struct dedup_id *oldest = dedup_next(dedup, &(uint64_t){0}, UINT64_MAX);
    if (oldest)
        state_wake(self, self->now.steady_ms + DEDUP_SWEEP_MS +
                             (timeline_time_of(timeline, oldest->time_ms) + window_ms -
                              self->now.wall_ms));
}

void enqueue_prepare(struct partition_state *self)
{
    expire_dedup_ids(self);
    bool redriven = false;
    if (self->producers.sources.count)
        VECTOR_EACH (batch, &self->producers.unsaved)
            redriven |= batch->for_one_group && batch->seqs.last <= self->commit;
    if (redriven)
        producer_state_save(self);
}
