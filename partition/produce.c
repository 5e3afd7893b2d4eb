/* Enqueues from producers that number their own messages, as Kafka's do.
 *
 * Such a producer gets a session under its own id, and a batch is the request of that session whose
 * number is the batch's epoch and end. So its answer is kept, and found again after a takeover,
 * exactly as that of any other enqueue is (journal/producer_state.h).
 *
 *   number:  epoch:15 | the sequence after the batch, counted on past its wrapping:47 */
#include "consumer/pacing.h"
#include "journal/changes.h"
#include "journal/producer_state.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"

enum {
    EPOCH_SHIFT = 47,
    EPOCHS = 1 << 15,
    GAP_WAIT_MS = 500, /* the missing batch may be one that the owner has just told to come again */
};

#define SEQUENCES (UINT64_C(1) << 31)

/* The count begins one wrap up, so that a sequence from before it cannot reach an earlier epoch. */
static uint64_t number_at(uint32_t epoch, uint32_t sequence)
{
    return ((uint64_t)epoch << EPOCH_SHIFT) + SEQUENCES + sequence;
}

static void conclude(struct partition_state *self, struct task *task,
                     Wire__Produced__Verdict verdict, uint64_t first_seq)
{
    Wire__Produced *produced = task_message(task, &wire__produced__descriptor);
    produced->verdict = verdict;
    produced->first_seq = first_seq;
    task->response.result_case = WIRE__RESPONSE__RESULT_PRODUCED;
    task->response.produced = produced;
    task_appended(self, task);
    if (verdict != WIRE__PRODUCED__VERDICT__STORED)
        task_looked(self, task);
}

static bool check(struct partition_state *self, struct task *task)
{
    const Wire__Produce *produce = task->request->produce;
    if (!produce->batch || produce->batch->n_dedup_id_sizes ||
        produce->producer & PRODUCER_SESSION_BIT || produce->epoch >= EPOCHS ||
        produce->sequence >= SEQUENCES)
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a produce needs a batch without dedup ids, and a producer, epoch and sequence "
                  "within their ranges");
    return !task->concluded && enqueue_check_batch(self, task, produce->batch);
}

/* The session notes where the producer begins, so that a later batch cannot take the place of a
 * first one that is refused. It is durable before any batch is appended, or a new owner would find
 * that batch and have no session to keep its answer in. NULL until then, or if the task has failed.
 */
static struct session_state *session_of(struct partition_state *self, struct task *task)
{
    const Wire__Produce *produce = task->request->produce;
    uint64_t id = produce->producer | PRODUCER_SESSION_BIT;
    struct session_state *session = sessions_find(&self->sessions, id);
    if (!session && idempotency_check_room(self, task)) {
        change_record(self, &(Journal__Change)CHANGE(SESSION_OPENED, .session = id,
                                                     .access_key = task->call->access_key));
        change_record(self, &(Journal__Change)CHANGE(
                                SETTLED, .session = id, .enqueues = true,
                                .settled = number_at(produce->epoch, produce->sequence)));
        session = sessions_find(&self->sessions, id);
        session->opened_at = journal_position(&self->journal);
    }
    if (session && session->access_key != task->call->access_key)
        task_fail(self, task, WIRE__STATUS__DENIED,
                  "the producer's id is in use under another access key");
    if (task->concluded)
        return NULL;
    sessions_hear(&self->sessions, session, self->now.steady_ms);
    session->idle_periods = 0;
    return session->opened_at <= log_commit(self->journal.log) ? session : NULL;
}

static void store(struct partition_state *self, struct task *task, uint64_t session,
                  uint64_t before)
{
    const Wire__Batch *batch = task->request->produce->batch;
    if (!ledger_has_room(self->ledger)) {
        task_fail(self, task, WIRE__STATUS__BUSY, "too many messages are waiting for the disks");
        return;
    }
    const struct produced_batch *produced =
        pacing_holds_back(self, batch, task->arrived_ms)
            ? NULL
            : enqueue_append(self, task, batch, session, before + batch->n_body_sizes);
    if (!produced)
        return;
    producer_state_remember(self, produced);
    conclude(self, task, WIRE__PRODUCED__VERDICT__STORED, produced->seqs.first);
}

/* Whether a batch of the same producer came before this one, and is still waiting. */
static bool follows_own_batch(const struct task *task)
{
    for (const struct task *other = task; other->prev->next; other = other->prev)
        if (other->prev->request->op_case == WIRE__REQUEST__OP_PRODUCE &&
            other->prev->request->produce->producer == task->request->produce->producer)
            return true;
    return false;
}

static void wait_for_gap(struct partition_state *self, struct task *task)
{
    if (task->arrived_ms + GAP_WAIT_MS > self->now.steady_ms)
        state_wake(self, task->arrived_ms + GAP_WAIT_MS);
    else if (!follows_own_batch(task))
        conclude(self, task, WIRE__PRODUCED__VERDICT__OUT_OF_ORDER, 0);
}

static void repeat(struct partition_state *self, struct task *task, const struct answers *answers,
                   uint64_t before)
{
    size_t count = task->request->produce->batch->n_body_sizes;
    const struct kept_answer *kept = answers_find(answers, before + count);
    const Journal__Answer *answer = kept ? answer_decode(&task->arena, kept) : NULL;
    if (answer && answer->count == count)
        conclude(self, task, WIRE__PRODUCED__VERDICT__STORED, answer->first_seq);
    else
        conclude(self, task, WIRE__PRODUCED__VERDICT__FORGOTTEN, 0);
}

void handle_produce(struct partition_state *self, struct task *task)
{
    const struct session_state *session = check(self, task) ? session_of(self, task) : NULL;
    if (!session)
        return;
    const Wire__Produce *produce = task->request->produce;
    uint64_t highest = answers_highest(&session->enqueues);
    uint64_t epoch = highest >> EPOCH_SHIFT;
    uint64_t behind = (highest - produce->sequence) % SEQUENCES;
    if (produce->epoch < epoch)
        conclude(self, task, WIRE__PRODUCED__VERDICT__OLD_EPOCH, 0);
    else if (produce->epoch > epoch && !produce->sequence)
        store(self, task, session->id, number_at(produce->epoch, 0));
    else if (produce->epoch > epoch || behind >= SEQUENCES / 2)
        wait_for_gap(self, task);
    else if (behind)
        repeat(self, task, &session->enqueues, highest - behind);
    else
        store(self, task, session->id, highest);
}
