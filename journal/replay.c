#include "journal/replay.h"

#include "journal/changes.h"
#include "proto/formats.h"

static bool not_known(struct partition_state *self, uint64_t seq)
{
    self->loading.too_old = true;
    state_stop(self, ENTRY_IS "is not in a form that this version knows; upgrade it", seq);
    return false;
}

Journal__Entry *replay_decode(struct partition_state *self, uint64_t seq, struct slice bytes)
{
    Journal__Entry *entry = journal__entry__unpack(NULL, bytes.size, bytes.data);
    if (entry && entry->format <= FORMAT_NEWEST)
        return entry;
    if (entry)
        state_stop(self, ENTRY_IS "has format %u and this shardq knows format %d; upgrade it", seq,
                   entry->format, FORMAT_NEWEST);
    not_known(self, seq);
    journal__entry__free_unpacked(entry, NULL);
    return NULL;
}

/* Before the snapshot, what went ahead of it counts, and what happened to those sessions since.
 * After it, anything that went ahead is for a snapshot that never came. */
static bool counts(const Journal__Change *change, bool before_snapshot)
{
    if (change->ahead || change->kind == JOURNAL__CHANGE__KIND__DEDUP_IDS_AHEAD)
        return before_snapshot;
    return !before_snapshot || change->kind == JOURNAL__CHANGE__KIND__SESSION_CLOSED ||
           change->kind == JOURNAL__CHANGE__KIND__SETTLED ||
           change->kind == JOURNAL__CHANGE__KIND__ANSWERED;
}

bool replay_changes(struct partition_state *self, uint64_t seq, const Journal__Entry *entry)
{
    for (size_t i = 0; i < entry->n_changes; i++)
        if (counts(entry->changes[i], seq < self->journal.snapshot) &&
            !change_replay(self, entry->changes[i]))
            return not_known(self, seq);
    return true;
}

bool replay_heading(struct partition_state *self, uint64_t seq, const Journal__Entry *entry)
{
    self->journal.snapshot = entry->snapshot;
    self->journal.prelude = entry->prelude;
    self->journal.queue_version = entry->queue_version;
    return (entry->snapshot >= 1 && entry->snapshot <= seq && entry->prelude <= entry->snapshot) ||
           not_known(self, seq);
}

void replay_turn_to_messages(struct partition_state *self)
{
    /* Messages that the journal lacks may have been stamped after a clock correction was withdrawn,
     * and reading them first would hide the need to withdraw it. */
    struct producers *producers = &self->producers;
    self->timeline_changed =
        timeline_withdraw(&producers->timeline, producers->last_time_ms, self->now.wall_ms);
    self->loading.next = self->produced + 1;
    self->loading.stage = LOADING_MESSAGES;
}
