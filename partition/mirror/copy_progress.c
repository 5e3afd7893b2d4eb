/* Bringing a copy's groups and dedup ids to where the source's were: first by the parts of the cut,
 * and then by the source's changes, one at a time and in their order.
 *
 * A lease stays at the source. Here it counts as a delivery that has ended, as it does in a backup.
 */
#include "consumer/indexing.h"
#include "journal/changes.h"
#include "partition/handlers.h"
#include "partition/import_parts.h"
#include "partition/mirror/copy_feeds.h"
#include "partition/mirror/copy_record.h"
#include "proto/part.h"

enum {
    MESSAGES_PER_CHANGE = 8, /* what a change counts as at least, against the step's allowance */
};

/* ---- The cut */

static bool take_part(struct partition_state *self, struct task *task, const Wire__Part *part)
{
    if (part->kind_case == WIRE__PART__KIND_GROUP)
        return import_group(self, task, part->group);
    if (part->kind_case == WIRE__PART__KIND_DEDUP_IDS)
        return import_dedup_ids(self, task, part->dedup_ids);
    return part->kind_case == WIRE__PART__KIND_END ||
           copy_fail_malformed(self, task, "its messages are out of turn");
}

/* A part adds to a group's counters, so only the one that begins at the copy's cursor is taken. */
bool copy_take_cut(struct partition_state *self, struct task *task, const Wire__Feed *feed)
{
    Journal__CopyRecord record = self->copy.record;
    const Wire__ExportCursor *cursor = feed->cut->cursor;
    const Wire__Exported *exported = feed->cut->exported;
    if (!cursor || !exported || !exported->next)
        return copy_fail_malformed(self, task, "it has no cursor");
    if (record.has_cut || cursor->group_parts != record.group_parts ||
        cursor->dedup_seq != record.dedup_seq)
        return true;
    if (self->commit != feed->cut_seq)
        return copy_await_earlier(self, task);
    const char *error = part_check(exported->part, feed->cut_seq);
    if (error)
        return copy_fail_malformed(self, task, error);
    if (!take_part(self, task, exported->part))
        return false;
    record.group_parts = exported->next->group_parts;
    record.dedup_seq = exported->next->dedup_seq;
    record.has_cut = exported->part->kind_case == WIRE__PART__KIND_END;
    copy_note(self, record);
    return true;
}

/* ---- Changes */

static bool take_delivery(struct partition_state *self, struct task *task, struct group *group,
                          const Journal__Change *change, const struct bitmap *seqs)
{
    if (!indexing_relieve(self, group) || !task_recall(self, task, group, seqs))
        return false;
    self->scan_allowance -= (int64_t)seqs->count;
    if (change->kind == JOURNAL__CHANGE__KIND__LEASED)
        change_count_delivery(self, group, seqs, change->time_ms);
    else
        change_record_seqs(self,
                           &(Journal__Change)CHANGE(
                               RELEASED, .group = group->id, .duration_ms = change->duration_ms,
                               .time_ms = change->time_ms, .reason = change->reason),
                           seqs);
    return true;
}

static bool take_for_group(struct partition_state *self, struct task *task, struct group *group,
                           const Journal__Change *change, struct bitmap *seqs)
{
    bitmap_subtract(seqs, &group->done);
    Journal__Change done = CHANGE(DONE, .group = group->id, .expired = change->expired,
                                  .dead_lettered = change->dead_lettered);
    Wire__Position position = WIRE__POSITION__INIT;
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__DONE:
        if (!seqs->count)
            change_record(self, &done);
        change_record_seqs(self, &done, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__SOUGHT:
        change_record(self,
                      &(Journal__Change)CHANGE(SOUGHT, .group = group->id, .seq = change->seq));
        return true;
    case JOURNAL__CHANGE__KIND__REJECTED:
        change_record_seqs(self, &(Journal__Change)CHANGE(REJECTED, .group = group->id), seqs);
        return true;
    case JOURNAL__CHANGE__KIND__COMMITTED:
        position.next_seq = change->seq;
        position.metadata = change->answer;
        commit_note(self, group, &position);
        return true;
    default:
        return take_delivery(self, task, group, change, seqs);
    }
}

/* A group that the copy lacks has been deleted since. */
static bool take_decoded(struct partition_state *self, struct task *task,
                         const Journal__Change *change, struct bitmap *seqs,
                         Journal__CopyRecord *record)
{
    struct group *group = state_group(self, change->group);
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__MIRROR_CUT:
        record->whole = true;
        return true;
    case JOURNAL__CHANGE__KIND__HANDED_OVER:
        record->ended = true;
        record->abandoned_leases = change->settled;
        return true;
    case JOURNAL__CHANGE__KIND__DROPPED:
        bitmap_subtract(seqs, &self->dropped);
        import_drop(self, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__DEDUP_FORGOTTEN:
        dedup_forget_seqs(self, seqs);
        return true;
    default:
        return !group || take_for_group(self, task, group, change, seqs);
    }
}

static bool is_sound(const struct partition_state *self, const Journal__Change *change,
                     const struct bitmap *seqs, const Journal__CopyRecord *record)
{
    bool commits = change->kind == JOURNAL__CHANGE__KIND__COMMITTED;
    bool delivers = change->kind == JOURNAL__CHANGE__KIND__LEASED ||
                    change->kind == JOURNAL__CHANGE__KIND__RELEASED;
    return mirrors_pass_on(change) &&
           record->whole == (change->kind != JOURNAL__CHANGE__KIND__MIRROR_CUT) &&
           bitmap_last(seqs) <= self->commit && (commits || change->seq <= self->commit) &&
           (!delivers || seqs->count <= LIMIT_FRAME_BYTES / 2) &&
           change->reason.len <= LIMIT_REASON_BYTES && change->duration_ms <= LIMIT_DELAY_MS &&
           change->answer.len <= LIMIT_COMMIT_METADATA_BYTES;
}

static bool take_change(struct partition_state *self, struct task *task,
                        ProtobufCBinaryData encoded, Journal__CopyRecord *record)
{
    if (self->scan_allowance <= 0) {
        state_wake(self, self->now.steady_ms);
        return false;
    }
    self->scan_allowance -= MESSAGES_PER_CHANGE;
    struct arena arena = {0};
    struct bitmap seqs = {0};
    const Journal__Change *change =
        arena_decode(&arena, &journal__change__descriptor, encoded.data, encoded.len);
    bool taken = change && change_seqs(change, &seqs) && is_sound(self, change, &seqs, record)
                     ? take_decoded(self, task, change, &seqs, record)
                     : copy_fail_malformed(self, task, "a change is of no known kind");
    bitmap_free(&seqs);
    arena_free(&arena);
    return taken;
}

/* Wherever it has to stop, the record says how far it has come. A lease that was counted twice
 * would cost a message a delivery. */
bool copy_take_changes(struct partition_state *self, struct task *task, const Wire__Feed *feed)
{
    const Wire__FeedChanges *changes = feed->changes;
    Journal__CopyRecord record = self->copy.record;
    if (changes->n_changes != changes->n_positions)
        return copy_fail_malformed(self, task, "its columns disagree");
    if (changes->next <= record.position)
        return true;
    if (task->request->apply->position > record.position || !record.has_cut ||
        changes->last_seq > log_tail(self->messages))
        return copy_await_earlier(self, task);
    self->copy.busy_at_ms = self->now.steady_ms;
    if (changes->last_seq > self->commit)
        return false;
    size_t index = 0;
    for (; index < changes->n_changes && !record.ended; index++) {
        if (changes->positions[index] < record.position)
            continue;
        if (!take_change(self, task, changes->changes[index], &record))
            break;
        record.position = changes->positions[index] + 1;
    }
    bool finished = index == changes->n_changes || record.ended;
    if (finished)
        record.position = changes->next;
    if (record.position != self->copy.record.position)
        copy_note(self, record);
    return finished;
}
