#include "consumer/expiry.h"

#include "consumer/horizon.h"
#include "journal/changes.h"
#include "journal/seqs.h"

struct ranges expiry_find(const struct partition_state *self, const struct group *group,
                          uint64_t after, uint64_t max_count)
{
    struct ranges found = {0};
    uint64_t one_by_one = lesser(group->highest_delivered, self->expiry.seq);
    for (uint64_t seq = after;
         max_count && (seq = ranges_gap(&group->done, seq + 1).first) <= one_by_one;) {
        if (!group_has_leased(group, seq)) {
            ranges_add(&found, seq, seq);
            max_count--;
        }
    }
    struct ranges rest =
        seqs_missing(&group->done, greater(one_by_one, after) + 1, self->expiry.seq, max_count);
    seqs_add(&found, &rest);
    ranges_free(&rest);
    seqs_subtract(&found, state_in_transfer(self, group));
    return found;
}

static void give_up_expired(struct partition_state *self, struct group *group)
{
    struct ranges seqs = expiry_find(self, group, 0, UINT64_MAX);
    change_record_seqs(
        self, &(Journal__Change)CHANGE(DONE, .group = group->id, .expired = ranges_size(&seqs)),
        &seqs);
    group->recheck_delayed_keys |= seqs.count > 0;
    group->may_have_expired = false;
    ranges_free(&seqs);
}

void expiry_give_up(struct partition_state *self)
{
    if (!self->expiry.seq || self->settings->dead_letter.len)
        return;
    VECTOR_EACH (group, &self->groups)
        if ((*group)->may_have_expired)
            give_up_expired(self, *group);
}

bool expiry_known_since(struct partition_state *self, uint64_t steady_ms)
{
    if (horizon_searching(&self->expiry))
        return false;
    if (self->expiry_as_of_ms >= steady_ms)
        return true;
    /* The search that has just ended began too early. The next step begins one that will do. */
    state_wake(self, self->now.steady_ms);
    return false;
}

void expiry_step(struct partition_state *self)
{
    if (!horizon_searching(&self->expiry))
        self->expiry_as_of_ms = self->now.steady_ms;
    if (horizon_follow(self, &self->expiry, self->settings->ttl_ms))
        VECTOR_EACH (group, &self->groups)
            (*group)->may_have_expired = true;
    expiry_give_up(self);
}

void expiry_lapse_leases(struct partition_state *self, struct group *group)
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
