/* Messages coming in, from a client's session or by a transfer from another partition.
 *
 * A session's enqueues are stored in the order of their numbers, with no gap. A repeated number
 * gets its first answer again. After any refusal but BUSY every later one is refused too, or it
 * would overtake the refused messages. The answer waits only for the message log:
 * journal/producer_state.h says why that is enough. */
#include "consumer/pacing.h"
#include "consumer/quota.h"
#include "journal/producer_state.h"
#include "journal/trimming.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "partition/mirror/refusal.h"
#include "proto/batch.h"
#include "proto/settings.h"

#include <inttypes.h>

enum {
    /* So many are looked up before their turn. Each spill makes them be looked up again. */
    IDS_AHEAD = 12000,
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
    Journal__Answer answer = producer_state_answer(batch);
    conclude(self, task, &answer);
}

static struct checked_batch checked(const struct task *task)
{
    return (struct checked_batch){task->request->enqueue, task->dedup.seqs};
}

/* A batch of nothing but duplicates leaves no trace in the log. Its dedup ids are its answer. */
static bool accept_if_all_duplicates(struct partition_state *self, struct task *task)
{
    const Wire__Request *request = task->request;
    struct produced_batch batch = {.sender = request->session, .number = request->number};
    bool all = producers_all_duplicates(&self->producers, checked(task), &batch.duplicates);
    if (all)
        accept_batch(self, task, &batch);
    buffer_free(&batch.duplicates);
    return all;
}

bool enqueue_check_batch(struct partition_state *self, struct task *task, const Wire__Batch *batch)
{
    if (task->checked)
        return true;
    const char *error = NULL;
    Wire__Status status = batch_check(batch, &error);
    if (status != WIRE__STATUS__OK)
        task_fail(self, task, status, "%s", error);
    else if (batch->dedup_ids.len && batch->n_body_sizes > LIMIT_DEDUP_BATCH_MESSAGES)
        task_fail(self, task, WIRE__STATUS__TOO_LARGE,
                  "a batch with dedup ids may have at most %d messages; split it",
                  LIMIT_DEDUP_BATCH_MESSAGES);
    else
        task_check_columns(self, task, batch);
    return task->checked = !task->concluded;
}

/* False while it waits for pages, or if the task has failed. */
static bool look_up_ids(struct partition_state *self, struct task *task)
{
    if (!enqueue_check_batch(self, task, task->request->enqueue))
        return false;
    enum reading reading = dedup_look_up(self, &task->dedup, task->request->enqueue);
    if (reading == READ_DAMAGED)
        task_fail_damaged(self, task, 0);
    return reading == READ_DONE;
}

/* Once ids can be paged, the budget is full only until the next spill, and one batch always fits.
 */
bool enqueue_check_room(struct partition_state *self, struct task *task, size_t dedup_bytes)
{
    char why[256];
    bool ids_fit =
        !dedup_bytes || self->env->dedup_bytes + dedup_bytes <= budget_dedup_limit(self->env);
    if (mirrors_stop(self)) {
        mirror_refuse(self, task);
    } else if (ledger_is_full(self->ledger, why, sizeof(why))) {
        task_fail(self, task, WIRE__STATUS__FULL, "%s", why);
    } else if (!ids_fit && !budget_may_page(self->env)) {
        state_hold(self, WIRE__HOLD__HOLD_OLD_FORMAT);
        task_fail(
            self, task, WIRE__STATUS__FULL,
            "the table of dedup ids is full; to keep them on disk, upgrade every node and run "
            "`shardq upgrade finalize`");
    } else if (!ids_fit && self->producers.dedup.charged_bytes >= state_dedup_allowance(self)) {
        state_hold(self, WIRE__HOLD__HOLD_INDEXING);
        task_fail(self, task, WIRE__STATUS__BUSY, "dedup ids are waiting for the disks");
    }
    return !task->concluded;
}

/* `lenient` lets a write that is larger than the whole quota into an empty partition. */
static bool check_quota(struct partition_state *self, struct task *task, uint64_t bytes,
                        bool lenient)
{
    uint64_t quota = quota_of(self->settings);
    if (quota && quota_used_bytes(self) + bytes > quota) {
        trimming_drop_now(self);
        sizes_update(&self->sizes, &self->dropped);
    }
    uint64_t used = quota ? quota_used_bytes(self) : 0;
    self->sizes.refused_bytes = 0;
    if (!quota || used + bytes <= quota || (lenient && !used))
        return true;
    state_hold(self, WIRE__HOLD__HOLD_MAX_BYTES);
    self->sizes.refused_bytes = bytes <= quota ? bytes : 0;
    task_fail(self, task, WIRE__STATUS__FULL,
              "queue %.*s is full: %s %" PRIu64 " of the %" PRIu64
              " bytes that --max-bytes allows, and "
              "these messages need %" PRIu64 "; %s, or raise the limit with `shardq queue update`",
              (int)self->queue->name.len, (const char *)self->queue->name.data,
              self->settings->partitions > 1 ? "this partition stores" : "it stores", used, quota,
              bytes, bytes <= quota ? "consume or purge messages" : "send fewer at a time");
    return false;
}

static bool check_rate(struct partition_state *self, struct task *task, size_t count)
{
    uint32_t wait_ms = throttle_admit(&self->throttle, self->settings, count, self->now.steady_ms);
    if (!wait_ms)
        return true;
    task_fail(self, task, WIRE__STATUS__BUSY,
              "the queue is at its rate limit of %u messages a second; wait, or raise it with "
              "`shardq queue update --rate`",
              self->settings->rate);
    task->response.retry_after_ms = wait_ms;
    task->response.throttled = true;
    state_hold(self, WIRE__HOLD__HOLD_RATE);
    return false;
}

/* Where a full table refuses nothing, it is enough to know the most that the ids can cost. */
static size_t dedup_cost_of(const struct partition_state *self, struct checked_batch ids)
{
    if (!budget_may_page(self->env))
        return producers_dedup_cost(&self->producers, ids);
    size_t bytes = ids.batch->dedup_ids.len;
    return bytes ? bytes + ids.batch->n_body_sizes * dedup_cost((struct slice){.size = 1}) : 0;
}

const struct produced_batch *enqueue_append(struct partition_state *self, struct task *task,
                                            const Wire__Batch *batch, uint64_t session,
                                            uint64_t number)
{
    struct checked_batch ids = {batch, task->dedup.seqs};
    if (quota_is_unknown(self) || !enqueue_check_room(self, task, dedup_cost_of(self, ids)) ||
        !check_quota(self, task, producers_plain_bytes(batch), false) ||
        !check_rate(self, task, batch->n_body_sizes))
        return NULL;
    uint64_t before = self->producers.appended_bytes;
    const struct produced_batch *produced =
        producers_enqueue(&self->producers, ids, session, number, self->now.wall_ms,
                          settings_delay_ms(self->settings));
    quota_note_appended(self, self->producers.appended_bytes - before);
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; state_has_tenants(self) && batch_next(&cursor, &row);)
        busiest_count(&self->busiest, tenant_name_of(row.key), self->now.steady_ms, false);
    return produced;
}

static void run_next(struct partition_state *self, struct task *task, struct session_state *session)
{
    const Wire__Request *request = task->request;
    const struct produced_batch *produced =
        look_up_ids(self, task) && !accept_if_all_duplicates(self, task)
            ? enqueue_append(self, task, request->enqueue, request->session, request->number)
            : NULL;
    if (produced)
        accept_batch(self, task, produced);
    if (task->response.status != WIRE__STATUS__OK && task->response.status != WIRE__STATUS__BUSY) {
        session->refusal = task->response.status;
        session->refusal_error = memory_must(strdup(task->response.error));
    }
}

/* An enqueue behind one that is waiting for pages waits too, and looks its own ids up meanwhile. It
 * is not refused for anything before its turn, or the session's later ones would overtake it. */
static void wait_for_turn(struct partition_state *self, struct task *task)
{
    const Wire__Batch *batch = task->request->enqueue;
    if (!task_has_sibling(task, task->request->number - 1))
        task_fail(self, task, WIRE__STATUS__BUSY, "an earlier enqueue of this session comes first");
    else if (batch->dedup_ids.len && self->ids_ahead < IDS_AHEAD &&
             (task->dedup.newest_spill || batch_well_formed(batch)))
        dedup_look_up(self, &task->dedup, batch);
    self->ids_ahead += batch->n_dedup_id_sizes;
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
        if (look_up_ids(self, task) && !accept_if_all_duplicates(self, task))
            idempotency_fail_forgotten(self, task);
    } else if (session->refusal) {
        task_fail(self, task, session->refusal, "%s", session->refusal_error);
    } else if (number > highest + 1) {
        wait_for_turn(self, task);
    } else if (!ledger_has_room(self->ledger)) {
        task_fail(self, task, WIRE__STATUS__BUSY, "too many messages are waiting for the disks");
    } else if (!pacing_holds_back(self, task->request->enqueue, task->arrived_ms)) {
        run_next(self, task, session);
    }
}

/* False if the task must wait, or has failed. The source keeps what is refused, and tries again. */
static bool check_transfer_room(struct partition_state *self, struct task *task)
{
    const Wire__Transfer *transfer = task->request->transfer;
    uint64_t bytes = 0;
    for (size_t i = 0; i < transfer->n_messages; i++)
        bytes += transfer->messages[i].len;
    if (!ledger_has_room(self->ledger))
        task_fail(self, task, WIRE__STATUS__BUSY, "too many messages are waiting for the disks");
    return !task->concluded && !quota_is_unknown(self) && enqueue_check_room(self, task, 0) &&
           check_quota(self, task, bytes, true);
}

/* One that has arrived before needs no room, and its source must hear so. */
void handle_transfer(struct partition_state *self, struct task *task)
{
    const Wire__Transfer *transfer = task->request->transfer;
    if (!producers_has_transfer(&self->producers, transfer) && !check_transfer_room(self, task))
        return;
    uint64_t before = self->producers.appended_bytes;
    if (!producers_transfer(&self->producers, transfer, self->now.wall_ms)) {
        task_fail(self, task, WIRE__STATUS__INVALID, "a transferred message is malformed");
        return;
    }
    quota_note_appended(self, self->producers.appended_bytes - before);
    task_set_count(task, log_tail(self->messages));
    task_appended(self, task);
}

void enqueue_prepare(struct partition_state *self)
{
    self->ids_ahead = 0;
    dedup_expire_all(self);
    bool redriven = false;
    if (self->producers.sources.count)
        VECTOR_EACH (batch, &self->producers.unsaved)
            redriven |= batch->for_one_group && batch->seqs.last <= self->commit;
    if (redriven)
        producer_state_save(self);
}
