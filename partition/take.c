/* Handing messages out: dequeues, receives and long polls.
 *
 * A take goes in three steps. consumer/order.c chooses the messages, the reply reads them, and only
 * then does the journal record that they are done or leased. A take that fails or is abandoned
 * before that last step has taken nothing. One take of a group chooses at a time (the group's
 * `taker`), so two cannot choose the same messages while they wait for reads. */
#include "consumer/expiry.h"
#include "consumer/order.h"
#include "consumer/pacing.h"
#include "consumer/recall.h"
#include "consumer/transfer_plan.h"
#include "journal/changes.h"
#include "journal/seqs.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"

enum {
    /* A key is free the moment its dead letter has left, so "empty" waits this long for that. */
    TRANSFER_GRACE_MS = 1000
};

/* Whether a task that has found nothing waits on. */
static bool keeps_waiting(struct partition_state *self, const struct task *task,
                          const struct group *group, uint32_t wait_ms)
{
    uint64_t timeout_ms = lesser(wait_ms, LIMIT_WAIT_MS);
    if (timeout_ms < TRANSFER_GRACE_MS && transfer_will_free_a_key(self, group))
        timeout_ms = TRANSFER_GRACE_MS;
    if (task->arrived_ms + timeout_ms <= self->now.steady_ms)
        return false;
    state_wake(self, task->arrived_ms + timeout_ms);
    if (!state_is_paused(self, group))
        order_wake_when_ready(self, group);
    return true;
}

/* Many takes may wait on one group. If the first finds nothing, the others need not look. */
static enum finding look(struct partition_state *self, const struct task *task, struct group *group,
                         size_t max_count, struct selection *selection)
{
    *selection = (struct selection){0};
    if (state_is_paused(self, group) || group->empty_generation == self->generation)
        return FOUND;
    group->taken_at_ms = self->now.steady_ms;
    group->scanned_ahead = false;
    max_count = lesser(max_count, pacing_take_limit(self, group));
    if (!max_count || !expiry_known_since(self, task->arrived_ms))
        return FIND_WAITING;
    const Wire__Take *take =
        task->request->op_case == WIRE__REQUEST__OP_TAKE ? task->request->take : NULL;
    struct order_request request = {.max_count = max_count,
                                    .leasing = take && take->lease,
                                    .key_by_key = take && take->key_by_key,
                                    .arrived_ms = task->arrived_ms,
                                    .asker = task};
    enum finding finding = order_select(self, group, request, selection);
    if (finding == FOUND && !selection->seqs.count)
        group->empty_generation = self->generation;
    return finding;
}

static void conclude_empty(struct partition_state *self, struct task *task)
{
    task_start_over(self, task);
    task_set_messages(task);
    task_looked(self, task);
}

/* Pipelined takes must get their messages in the order of their numbers. */
static bool chain_allows(struct partition_state *self, struct task *task,
                         const struct session_state *session)
{
    uint64_t before = task->request->number - 1;
    if (answers_highest(&session->others) > before)
        conclude_empty(self, task);
    else if (answers_highest(&session->others) == before)
        return true;
    else if (!task_has_sibling(task, before))
        task_fail(self, task, WIRE__STATUS__BUSY, "an earlier take of this session comes first");
    return false;
}

static void choose(struct partition_state *self, struct task *task, struct group *group)
{
    const Wire__Take *take = task->request->take;
    struct selection selection;
    enum finding finding =
        look(self, task, group, reply_count_allowed(take->max_count), &selection);
    group->taker = finding == FIND_WAITING || selection.seqs.count ? task : NULL;
    if (finding == FIND_DAMAGED) {
        task_fail_damaged(self, task, group->damaged_seq);
    } else if (finding == FOUND && !selection.seqs.count) {
        if (!keeps_waiting(self, task, group, take->wait_ms))
            conclude_empty(self, task);
    } else if (finding == FOUND && reply_may_begin(self)) {
        self->taken_in_step += selection.seqs.count;
        task->reply = reply_create(group->id, selection.seqs, selection.weight);
        task->reply->allows_parts = take->allows_body_parts;
        task->stopped_at_limit = selection.more;
        task->turn = selection.turn;
        return;
    }
    bitmap_free(&selection.seqs);
}

/* While its reads were on their way, its messages may have been purged, acked late or transferred.
 */
static bool choice_stands(const struct partition_state *self, const struct task *task,
                          const struct group *group)
{
    return group->taker == task && !state_is_paused(self, group) &&
           !bitmap_overlaps(&task->reply->seqs, &group->done) &&
           !bitmap_overlaps(state_in_transfer(self, group), &task->reply->seqs);
}

static void note_taken(struct partition_state *self, struct group *group, const struct reply *reply)
{
    uint64_t seq = 0;
    size_t key_at = 0, key_count;
    const struct buffer *columns = reply->builder.columns;
    const uint32_t *key_sizes = column_numbers(&columns[COLUMN_KEY_SIZES], &key_count);
    for (size_t i = 0; i < reply->seq_steps.count; i++) {
        seq += reply->seq_steps.items[i];
        struct slice key = {0};
        if (key_count && key_sizes[i])
            key = (struct slice){columns[COLUMN_KEYS].data + key_at, key_sizes[i]};
        key_at += key.size;
        order_note_taken(self, group, seq, key);
    }
}

static void conclude_with_reply(struct partition_state *self, struct task *task,
                                Journal__Answer answer)
{
    const struct reply *reply = task->reply;
    answer.group = reply->group;
    answer.more = task->stopped_at_limit;
    struct seq_steps steps = seqs_encode(&reply->seqs, &(uint64_t){0}, SIZE_MAX);
    answer.seqs = steps.items;
    answer.n_seqs = steps.count;
    answer.earlier_deliveries = reply->earlier_deliveries.items;
    answer.n_earlier_deliveries = reply->earlier_deliveries.count;
    idempotency_conclude(self, task, &answer);
    idempotency_set_messages(self, task, &answer);
    free(answer.seqs);
}

static void hand_out(struct partition_state *self, struct task *task, struct session_state *session,
                     struct group *group)
{
    struct reply *reply = task->reply;
    reply_count_deliveries(reply, group);
    Journal__Answer answer = JOURNAL__ANSWER__INIT;
    if (task->request->take->lease) {
        answer.delivery = self->last_delivery + 1;
        answer.lease_ms = state_lease_ms(self, task->request->take->lease_ms);
        Journal__Change change = CHANGE(
            LEASED, .group = group->id, .delivery = answer.delivery, .duration_ms = answer.lease_ms,
            .time_ms = self->now.wall_ms, .attempt = task->request->take->attempt,
            .client = {session->client_size, session->client});
        change_record_seqs(self, &change, &reply->seqs);
    } else {
        change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = group->id), &reply->seqs);
    }
    if (task->request->take->lease || group->layout.tenants)
        note_taken(self, group, reply);
    group->keys.tenants.turn = task->turn;
    conclude_with_reply(self, task, answer);
}

/* Those of the attempt's messages that are still under its lease, up to `max_count`. */
static struct bitmap still_leased(const struct group *group, const struct take_attempt *attempt,
                                  size_t max_count)
{
    struct bitmap held = {0};
    BITMAP_EACH (seq, &attempt->seqs) {
        const struct delivery *delivery = group_delivery(group, seq);
        if (held.count < max_count && delivery && delivery->leased &&
            delivery->token == attempt->token)
            bitmap_add_one(&held, seq);
    }
    return held;
}

static void hand_out_again(struct partition_state *self, struct task *task, struct group *group)
{
    struct reply *reply = task->reply;
    reply_count_deliveries(reply, group);
    VECTOR_EACH (count, &reply->earlier_deliveries)
        --*count;
    Journal__Answer answer = JOURNAL__ANSWER__INIT;
    answer.delivery = task->retried_token;
    answer.lease_ms = state_lease_ms(self, task->request->take->lease_ms);
    Journal__Change change = CHANGE(EXTENDED, .group = group->id, .duration_ms = answer.lease_ms);
    change_record_seqs(self, &change, &reply->seqs);
    conclude_with_reply(self, task, answer);
}

/* False unless the take retries an attempt that still holds messages, or that may. */
static bool retry_attempt(struct partition_state *self, struct task *task, struct group *group)
{
    const Wire__Take *take = task->request->take;
    enum reading reading = take->lease && take->attempt
                               ? recall_attempt(self, group, take->attempt, &task->recall,
                                                &task->attempt_search, &task->found)
                               : READ_DONE;
    if (reading == READ_DAMAGED)
        task_fail_damaged(self, task, 0);
    if (reading != READ_DONE) {
        task_start_over(self, task);
        return true;
    }
    const struct take_attempt *attempt =
        take->lease ? attempts_find(&group->attempts, take->attempt) : NULL;
    struct bitmap held = attempt
                             ? still_leased(group, attempt, reply_count_allowed(take->max_count))
                             : (struct bitmap){0};
    uint64_t token = held.count ? attempt->token : 0;
    /* While its reads were on their way, some may have been settled. */
    if (token != task->retried_token ||
        (token && task->reply && !bitmap_includes(&held, &task->reply->seqs)))
        task_start_over(self, task);
    task->retried_token = token;
    if (token && !task->reply && reply_may_begin(self))
        task->reply = reply_create(group->id, held, 0);
    else
        bitmap_free(&held);
    if (!token || !task->reply || reply_fill(self, task->reply) == FILL_WAITING)
        return token != 0;
    if (task->reply->seqs.count)
        hand_out_again(self, task, group);
    else
        task_fail_damaged(self, task, task->reply->passed + 1);
    return true;
}

void handle_take(struct partition_state *self, struct task *task)
{
    struct session_state *session = idempotency_session_of(self, task->call);
    const Wire__Take *take = task->request->take;
    if (take->lease_ms > LIMIT_LEASE_MS) {
        task_fail(self, task, WIRE__STATUS__INVALID, "a lease may be at most 12 hours");
        return;
    }
    struct group *group = task_group(self, task);
    if (!group || (take->chained && !chain_allows(self, task, session)) ||
        retry_attempt(self, task, group))
        return;
    if (take->only_retry) {
        conclude_empty(self, task);
        return;
    }
    if (task->reply && !choice_stands(self, task, group))
        task_start_over(self, task);
    if (group->taker && group->taker != task)
        return;
    if (!task->reply)
        choose(self, task, group);
    if (task->concluded || !task->reply || reply_fill(self, task->reply) == FILL_WAITING)
        return;
    if (task->reply->seqs.count)
        hand_out(self, task, session, group);
    else
        task_fail_damaged(self, task, task->reply->passed + 1);
}

void handle_await(struct partition_state *self, struct task *task)
{
    struct group *group = task_group(self, task);
    if (!group)
        return;
    struct selection selection;
    enum finding finding = look(self, task, group, 1, &selection);
    /* Damage counts as something, so that the caller's take reports it. */
    bool something = selection.seqs.count || finding == FIND_DAMAGED;
    bitmap_free(&selection.seqs);
    if (finding == FIND_WAITING ||
        (!something && keeps_waiting(self, task, group, task->request->await->wait_ms)))
        return;
    task_set_count(task, something);
    task_looked(self, task);
}
