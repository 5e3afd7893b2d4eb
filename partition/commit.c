/* Commits of a group that reads the partition as a log, as Kafka's consumers do.
 *
 * Who belongs to such a group is decided elsewhere, by a coordinator that may be replaced without
 * knowing it. So each new membership first claims a generation here, and only a commit of the
 * latest generation moves the pointer. A generation includes the term and the time, so none comes
 * twice, even after a loss or when the group or its queue is made anew. */
#include "consumer/foreign.h"
#include "journal/changes.h"
#include "journal/trimming.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"

enum {
    TIME_BITS = 42
};

Wire__Position commit_position(const struct group *group)
{
    Wire__Position position = WIRE__POSITION__INIT;
    position.next_seq = group_committed_seq(group);
    position.metadata = binary_of(buffer_slice(&group->commit.metadata));
    return position;
}

void commit_note(struct partition_state *self, const struct group *group,
                 const Wire__Position *position)
{
    change_record(self, &(Journal__Change)CHANGE(
                            COMMITTED, .group = group->id, .seq = position->next_seq,
                            .number = group_pointer(group), .answer = position->metadata));
}

/* The pointer may be past the last commit, over messages that are dropped or another group's. Only
 * a commit that goes back behind that one is a rewind. */
static void move_pointer(struct partition_state *self, struct group *group, uint64_t next_seq)
{
    uint64_t last_done = lesser(greater(next_seq, 1) - 1, self->commit);
    if (last_done < group_pointer(group) && next_seq < group_committed_seq(group)) {
        trimming_drop_now(self);
        change_record(self, &(Journal__Change)CHANGE(SOUGHT, .group = group->id, .seq = last_done));
        foreign_begin(self, group, last_done);
        return;
    }
    struct bitmap seqs = bitmap_absent(&group->done, 1, last_done, UINT64_MAX);
    change_give_up(self, group, &seqs);
    bitmap_free(&seqs);
}

void handle_commit(struct partition_state *self, struct task *task)
{
    const Wire__Commit *commit = task->request->commit;
    if (commit->position && commit->position->metadata.len > LIMIT_COMMIT_METADATA_BYTES)
        task_fail(self, task, WIRE__STATUS__TOO_LARGE,
                  "a commit's metadata may be at most %d bytes", LIMIT_COMMIT_METADATA_BYTES);
    struct group *group = task->concluded ? NULL : task_group(self, task);
    if (!group)
        return;
    uint64_t generation = commit->generation;
    if (commit->claim) {
        generation = greater(group->commit.generation + 1,
                             (ledger_term(self->ledger) << TIME_BITS) + self->now.wall_ms);
        change_record(self,
                      &(Journal__Change)CHANGE(CLAIMED, .group = group->id, .number = generation));
    }
    bool current = generation && generation == group->commit.generation;
    if (current && commit->position) {
        move_pointer(self, group, commit->position->next_seq);
        commit_note(self, group, commit->position);
    }
    idempotency_conclude_count(self, task, current ? generation : 0);
}
