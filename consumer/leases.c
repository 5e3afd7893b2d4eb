#include "consumer/leases.h"

#include "consumer/changes.h"

enum verdict {
    STALE,
    ALREADY_SO, /* a repeat, perhaps */
    TO_DO,
};

static enum verdict judge(const struct coordinator *self, const struct group *group,
                          const Wire__Settle *settle, size_t index)
{
    uint64_t seq = settle->seqs[index];
    const struct delivery *delivery = group_delivery(group, seq);
    if (!delivery)
        return settle->action == WIRE__SETTLE__ACTION__ACK && ranges_has(&group->done, seq)
                   ? ALREADY_SO
                   : STALE;
    if (delivery->token != settle->deliveries[index])
        return STALE;
    if (delivery->leased)
        return TO_DO;
    /* The lease is over, but nobody else has had the message. */
    if (settle->action == WIRE__SETTLE__ACTION__NACK)
        return settle->duration_ms && !delivery->duration_ms ? TO_DO : ALREADY_SO;
    bool moving = ranges_has(state_moving(self, group), seq);
    return settle->action == WIRE__SETTLE__ACTION__ACK && !moving ? TO_DO : STALE;
}

static Journal__Change change_for(const struct coordinator *self, const Wire__Settle *settle)
{
    switch (settle->action) {
    case WIRE__SETTLE__ACTION__ACK:
        return (Journal__Change)CHANGE(DONE, .group = settle->group_id);
    case WIRE__SETTLE__ACTION__NACK:
        return (Journal__Change)CHANGE(RELEASED, .group = settle->group_id,
                                       .duration_ms = settle->duration_ms,
                                       .time_ms = self->now.wall_ms);
    default:
        return (Journal__Change)CHANGE(EXTENDED, .group = settle->group_id,
                                       .duration_ms = state_lease_ms(self, settle->duration_ms));
    }
}

static bool check(struct coordinator *self, struct task *task)
{
    const Wire__Settle *settle = task->request->settle;
    if (settle->n_seqs != settle->n_deliveries ||
        (unsigned)settle->action > WIRE__SETTLE__ACTION__EXTEND)
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a settle needs a known action, and one delivery for each seq_id");
    else if (settle->duration_ms > LIMIT_LEASE_MS)
        task_fail(self, task, WIRE__STATUS__INVALID, "a lease or delay may be at most 12 hours");
    return !task->concluded;
}

void leases_run_settle(struct coordinator *self, struct task *task)
{
    if (!check(self, task))
        return;
    const Wire__Settle *settle = task->request->settle;
    const struct group *group = state_group(self, settle->group_id);
    Wire__Settled *settled = task_message(task, &wire__settled__descriptor);
    settled->stale_indexes = task_allocate(task, settle->n_seqs, sizeof(uint32_t));
    struct ranges seqs = {0};
    for (size_t i = 0; i < settle->n_seqs; i++) {
        enum verdict verdict = group ? judge(self, group, settle, i) : STALE;
        if (verdict == STALE)
            settled->stale_indexes[settled->n_stale_indexes++] = (uint32_t)i;
        else if (verdict == TO_DO)
            ranges_add(&seqs, settle->seqs[i], settle->seqs[i]);
    }
    Journal__Change change = change_for(self, settle);
    change_record_seqs(self, &change, &seqs);
    task->response.result_case = WIRE__RESPONSE__RESULT_SETTLED;
    task->response.settled = settled;
    if (seqs.count)
        task_wrote(self, task);
    else
        task_looked(self, task);
    ranges_free(&seqs);
}

void leases_lapse(struct coordinator *self, struct group *group)
{
    struct ranges lapsed = {0};
    for (struct heap_node *top;
         (top = heap_top(&group->leases)) && top->key <= self->now.steady_ms;) {
        uint64_t seq = OWNER_OF(top, struct delivery, timer)->seq;
        ranges_add(&lapsed, seq, seq);
        heap_remove(&group->leases, top);
    }
    change_record_seqs(self, &(Journal__Change)CHANGE(RELEASED, .group = group->id), &lapsed);
    ranges_free(&lapsed);
}
