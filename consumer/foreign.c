#include "consumer/foreign.h"

#include "journal/changes.h"

enum {
    READS_PER_STEP = 1 << 14 /* so that a long search does not hold up the node */
};

/* A redriven message arrives by a transfer from another partition, or from a backup. */
static bool may_hold_redriven(const struct partition_state *self)
{
    return self->producers.sources.count || self->queue->archive;
}

bool foreign_search(struct partition_state *self, uint32_t group, const struct bitmap *skipped,
                    uint64_t *after, uint64_t last, struct bitmap *found)
{
    uint32_t reads = 0;
    for (uint64_t seq;
         may_hold_redriven(self) && (seq = bitmap_next_absent(skipped, *after + 1)) <= last;
         *after = seq) {
        if (reads++ == READS_PER_STEP) {
            state_wake(self, self->now.steady_ms);
            return false;
        }
        struct stored_message message;
        enum reading reading = state_read(self, seq, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return false;
        /* A damaged message may be anybody's, so it stays in every group's depth. */
        if (reading == READ_DONE && !message_is_for(&message, group))
            bitmap_add(found, seq, seq);
    }
    *after = greater(*after, last);
    return true;
}

void foreign_begin(const struct partition_state *self, struct group *group, uint64_t after)
{
    group->unsearched.after = after;
    group->unsearched.last = self->commit;
}

static void search_on(struct partition_state *self, struct group *group)
{
    struct bitmap found = {0};
    foreign_search(self, group->id, &group->done, &group->unsearched.after, group->unsearched.last,
                   &found);
    change_hide(self, group, &found);
    bitmap_free(&found);
}

void foreign_step(struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        if (foreign_searching(*group))
            search_on(self, *group);
}
