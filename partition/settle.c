/* Acks, nacks and extensions of leases. A receipt names one delivery of a message, so it can do
 * nothing to a later one. That also makes a settle safe to repeat without a request number. Where
 * no order is at stake, a settle may ask for any of a message's receipts to count, as SQS has it.
 */
#include "journal/changes.h"
#include "partition/handlers.h"
#include "partition/mirror/refusal.h"

enum receipt_state {
    STALE,
    ALREADY_SO, /* what it asks for is the case, as after an earlier attempt */
    TO_DO,
    TO_RENEW, /* an extension of a lease that has ended */
};

/* A nack must work in every format, so one that cannot have its reason goes without. */
static ProtobufCBinaryData reason_kept(const struct partition_state *self,
                                       const Wire__Settle *settle)
{
    return self->env->format >= FORMAT_OF_REASONS ? settle->reason : (ProtobufCBinaryData){0};
}

static bool has_new_reason(const struct partition_state *self, const Wire__Settle *settle,
                           const struct delivery *delivery)
{
    struct slice reason = binary_slice(reason_kept(self, settle));
    return reason.size && !slice_equal(reason, delivery_reason(delivery));
}

/* For a message whose lease is over. A dead letter that is on its way may have been written
 * already, so a nack that would change its reason is told that it has come too late. */
static enum receipt_state judge_late_nack(const struct partition_state *self,
                                          const Wire__Settle *settle,
                                          const struct delivery *delivery, bool moving)
{
    bool new_reason = has_new_reason(self, settle, delivery);
    if (moving && new_reason)
        return STALE;
    return !delivery->duration_ms && (settle->duration_ms || new_reason) ? TO_DO : ALREADY_SO;
}

static enum receipt_state judge(const struct partition_state *self, const struct group *group,
                                const Wire__Settle *settle, size_t index)
{
    uint64_t seq = settle->seqs[index];
    const struct delivery *delivery = group_delivery(group, seq);
    bool rejecting = settle->action == WIRE__SETTLE__ACTION__REJECT;
    if (bitmap_has(&group->rejected, seq))
        return rejecting ? ALREADY_SO : STALE;
    if (!delivery && rejecting)
        return bitmap_has(&group->done, seq) ? ALREADY_SO : STALE;
    if (!delivery)
        return settle->action == WIRE__SETTLE__ACTION__ACK && bitmap_has(&group->done, seq) &&
                       !bitmap_has(&group->moved, seq)
                   ? ALREADY_SO
                   : STALE;
    bool any = settle->any_delivery && self->settings->unordered;
    if (any ? delivery->token < settle->deliveries[index]
            : delivery->token != settle->deliveries[index])
        return STALE;
    if (delivery->leased)
        return TO_DO;
    /* The lease is over, but nobody else has had the message. */
    bool moving = bitmap_has(state_in_transfer(self, group), seq);
    if (settle->action == WIRE__SETTLE__ACTION__NACK && !(any && moving))
        return judge_late_nack(self, settle, delivery, moving);
    if (moving)
        return STALE;
    return settle->action == WIRE__SETTLE__ACTION__ACK || rejecting ? TO_DO
           : any                                                    ? TO_RENEW
                                                                    : STALE;
}

static uint64_t nack_delay_ms(const Wire__Settle *settle)
{
    return settle->duration_ms == DELAY_IS_LONG ? settle->long_delay_ms : settle->duration_ms;
}

static Journal__Change change_for(const struct partition_state *self, const Wire__Settle *settle)
{
    switch (settle->action) {
    case WIRE__SETTLE__ACTION__ACK:
        return (Journal__Change)CHANGE(DONE, .group = settle->group_id);
    case WIRE__SETTLE__ACTION__REJECT:
        return self->settings->dead_letter.len
                   ? (Journal__Change)CHANGE(RELEASED, .group = settle->group_id,
                                             .time_ms = self->now.wall_ms,
                                             .reason = reason_kept(self, settle))
                   : (Journal__Change)CHANGE(DONE, .group = settle->group_id);
    case WIRE__SETTLE__ACTION__NACK:
        return (Journal__Change)CHANGE(
            RELEASED, .group = settle->group_id, .duration_ms = nack_delay_ms(settle),
            .time_ms = self->now.wall_ms, .reason = reason_kept(self, settle));
    default:
        return (Journal__Change)CHANGE(EXTENDED, .group = settle->group_id,
                                       .duration_ms = state_lease_ms(self, settle->duration_ms));
    }
}

/* The last delivery is leased again, and does not count as another. */
static void renew(struct partition_state *self, struct group *group, uint64_t seq,
                  uint32_t lease_ms)
{
    struct delivery_record record = delivery_record_of(group_delivery(group, seq), 0);
    record.leased = true;
    record.duration_ms = lease_ms;
    record.attempt = 0;
    struct bitmap seqs = bitmap_of(seq, seq);
    change_restore(self, group, &record, &seqs);
    bitmap_free(&seqs);
}

static bool check(struct partition_state *self, struct task *task)
{
    const Wire__Settle *settle = task->request->settle;
    if (settle->n_seqs != settle->n_deliveries ||
        (unsigned)settle->action > WIRE__SETTLE__ACTION__REJECT)
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a settle needs a known action, and one delivery for each seq_id");
    else if (settle->reason.len > LIMIT_REASON_BYTES)
        task_fail(self, task, WIRE__STATUS__TOO_LARGE,
                  "a reason may be at most %d bytes; shorten it", LIMIT_REASON_BYTES);
    else if (settle->action == WIRE__SETTLE__ACTION__REJECT)
        task_check_format(self, task, FORMAT_OF_LOGS, "a reject");
    else if (settle->action == WIRE__SETTLE__ACTION__NACK)
        task_check_delay(self, task, nack_delay_ms(settle));
    else if (settle->duration_ms > LIMIT_LEASE_MS)
        task_fail(self, task, WIRE__STATUS__INVALID, "a lease may be at most 12 hours");
    return !task->concluded;
}

/* False while it waits for deliveries that are in pages, or if the task has failed. */
static bool recall_named(struct partition_state *self, struct task *task, struct group *group)
{
    const Wire__Settle *settle = task->request->settle;
    if (!group || !group->sets[SET_PAGED].count)
        return true;
    for (size_t i = 0; !task->searched && i < settle->n_seqs; i++)
        bitmap_add_one(&task->found, settle->seqs[i]);
    task->searched = true;
    return task_recall(self, task, group, &task->found);
}

/* The last ack of a drain may be repeated after the handover, and must not be told that it was
 * refused. */
static bool check_handover(struct partition_state *self, struct task *task,
                           const struct group *group)
{
    const Wire__Settle *settle = task->request->settle;
    for (size_t i = 0; i < settle->n_seqs && !task->concluded && mirrors_stop(self); i++)
        if (!group || judge(self, group, settle, i) != ALREADY_SO)
            mirror_refuse(self, task);
    return !task->concluded;
}

void handle_settle(struct partition_state *self, struct task *task)
{
    const Wire__Settle *settle = task->request->settle;
    struct group *group = state_group(self, settle->group_id);
    if (!recall_named(self, task, group) || !check(self, task) ||
        !check_handover(self, task, group))
        return;
    if (settle->reason.len != reason_kept(self, settle).len)
        task_warn(task, "the reason is not kept until `shardq upgrade finalize` has been run");
    Wire__Settled *settled = task_message(task, &wire__settled__descriptor);
    settled->stale_indexes = task_allocate(task, settle->n_seqs, sizeof(uint32_t));
    struct bitmap seqs = {0};
    for (size_t i = 0; i < settle->n_seqs; i++) {
        enum receipt_state verdict = group ? judge(self, group, settle, i) : STALE;
        if (verdict == TO_RENEW)
            renew(self, group, settle->seqs[i], state_lease_ms(self, settle->duration_ms));
        if (verdict == STALE)
            settled->stale_indexes[settled->n_stale_indexes++] = (uint32_t)i;
        else if (verdict != ALREADY_SO)
            bitmap_add_one(&seqs, settle->seqs[i]);
    }
    if (settle->action == WIRE__SETTLE__ACTION__REJECT && self->settings->dead_letter.len)
        change_record_seqs(self, &(Journal__Change)CHANGE(REJECTED, .group = settle->group_id),
                           &seqs);
    Journal__Change change = change_for(self, settle);
    change_record_seqs(self, &change, &seqs);
    if (seqs.count && settle->action != WIRE__SETTLE__ACTION__EXTEND)
        group->settled_at_ms = self->now.steady_ms;
    task->response.result_case = WIRE__RESPONSE__RESULT_SETTLED;
    task->response.settled = settled;
    if (seqs.count)
        task_wrote(self, task);
    else
        task_looked(self, task);
    bitmap_free(&seqs);
}
