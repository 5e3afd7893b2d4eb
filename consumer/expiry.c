#include "consumer/expiry.h"

#include "consumer/horizon.h"
#include "journal/changes.h"

struct bitmap expiry_find(const struct partition_state *self, const struct group *group,
                          uint64_t after, uint64_t max_count)
{
    struct bitmap found = {0};
    /* It takes the span in pieces, so that it costs no more than what it has to pass over. */
    while (found.count < max_count &&
           (after = bitmap_next_absent(&group->done, after + 1) - 1) < self->expiry.seq) {
        uint64_t last = max_count == UINT64_MAX
                            ? self->expiry.seq
                            : lesser(after | (CHUNK_VALUES - 1), self->expiry.seq);
        last = greater(last, after + 1);
        struct bitmap piece = bitmap_absent(&group->done, after + 1, last, UINT64_MAX);
        bitmap_subtract(&piece, &group->sets[SET_LEASED]);
        bitmap_subtract(&piece, state_in_transfer(self, group));
        if (found.count + piece.count > max_count) {
            struct bitmap lowest = bitmap_lowest(&piece, 0, max_count - found.count);
            bitmap_free(&piece);
            piece = lowest;
        }
        bitmap_unite(&found, &piece);
        bitmap_free(&piece);
        after = last;
    }
    return found;
}

/* Of the messages that an earlier call passed over, only those released since can go now. */
static void give_up_expired(struct partition_state *self, struct group *group)
{
    struct bitmap seqs = expiry_find(self, group, group->expired_swept, UINT64_MAX);
    bitmap_remove(&group->released, self->expiry.seq + 1, BITMAP_END);
    bitmap_subtract(&group->released, &group->done);
    bitmap_subtract(&group->released, &group->sets[SET_LEASED]);
    bitmap_subtract(&group->released, state_in_transfer(self, group));
    bitmap_unite(&seqs, &group->released);
    bitmap_free(&group->released);
    group->expired_swept = self->expiry.seq;
    change_record_seqs(
        self, &(Journal__Change)CHANGE(DONE, .group = group->id, .expired = seqs.count), &seqs);
    group->recheck_delayed_keys |= seqs.count > 0;
    group->may_have_expired = false;
    bitmap_free(&seqs);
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
    if (horizon_follow(self, &self->expiry, self->settings->ttl_ms)) {
        VECTOR_EACH (group, &self->groups) {
            (*group)->may_have_expired = true;
            (*group)->expired_swept = lesser((*group)->expired_swept, self->expiry.seq);
        }
    }
    expiry_give_up(self);
}

void expiry_lapse_leases(struct partition_state *self, struct group *group)
{
    struct bitmap lapsed = {0};
    for (struct heap_node *top;
         (top = heap_top(&group->leases)) && top->key <= self->now.steady_ms;) {
        uint64_t seq = OWNER_OF(top, struct delivery, timer)->seq;
        bitmap_add_one(&lapsed, seq);
        heap_remove(&group->leases, top);
    }
    change_record_seqs(self, &(Journal__Change)CHANGE(RELEASED, .group = group->id), &lapsed);
    bitmap_free(&lapsed);
}
