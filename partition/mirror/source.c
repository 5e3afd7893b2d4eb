#include "partition/mirror/source.h"

#include "journal/changes.h"
#include "journal/producer_state.h"
#include "partition/export_parts.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "partition/mirror/feed.h"
#include "partition/mirror/refusal.h"

enum {
    NOTE_EVERY_MS = 200,
    NOTES_PER_BOUND = 32, /* a new owner knows the bytes that are kept to within such a part */
    DRAIN_MS = 3000,      /* a mirror that dies holds deliveries back no longer than this */
    /* A mirror that keeps up holds too little to be what has filled a disk. */
    HARMLESS_LAG_MS = 10000,
};

/* ---- The record */

static void note(struct partition_state *self, struct mirror *mirror, Journal__MirrorRecord record)
{
    record.through = mirror->through;
    record.first_entry = mirror->first_entry;
    record.kept_bytes = mirror->messages.bytes + mirror->changes.bytes;
    record.behind_since_ms = mirror_behind_since_ms(mirror);
    mirror->noted_at_ms = self->now.steady_ms;
    Journal__Change change = mirror_change(&record, mirror->name);
    change_record(self, &change);
}

static void end_cut(struct partition_state *self, uint64_t copy_id)
{
    if (exports_find(self, copy_id))
        change_record(self, &(Journal__Change)CHANGE(EXPORT_ENDED, .number = copy_id));
}

static void break_off(struct partition_state *self, struct mirror *mirror, Wire__Break cause)
{
    Journal__MirrorRecord record = mirror->record;
    record.broken = cause;
    backlog_free(&mirror->messages);
    backlog_free(&mirror->changes);
    mirror->draining_until_ms = 0;
    mirror->stopping = false;
    end_cut(self, record.copy_id);
    note(self, mirror, record);
}

static void forget(struct partition_state *self, uint64_t copy_id)
{
    end_cut(self, copy_id);
    change_record(self, &(Journal__Change)CHANGE(MIRROR_ENDED, .number = copy_id));
}

/* ---- Each step */

/* A new owner knows only how much was kept, and since when. */
static void resume_backlogs(const struct partition_state *self, struct mirror *mirror)
{
    const Journal__MirrorRecord *record = &mirror->record;
    uint64_t now_ms = self->now.wall_ms;
    uint64_t since_ms = record->behind_since_ms;
    backlog_pass(&mirror->messages, greater(mirror->through, record->cut_seq));
    backlog_pass(&mirror->changes, mirror->first_entry - 1);
    backlog_add(&mirror->messages, (struct backlog_mark){self->loading.commit, record->kept_bytes,
                                                         since_ms ? since_ms : now_ms, now_ms});
    backlog_add(&mirror->changes, (struct backlog_mark){log_tail(self->journal.log),
                                                        record->kept_bytes - mirror->messages.bytes,
                                                        since_ms, since_ms ? now_ms : 0});
    mirror->measured = true;
}

static void grow_backlogs(struct partition_state *self)
{
    struct mirrors *mirrors = &self->mirrors;
    uint64_t now_ms = self->now.wall_ms;
    VECTOR_EACH (mirror, &mirrors->all) {
        if (mirror->record.broken)
            continue;
        if (!mirror->measured)
            resume_backlogs(self, mirror);
        const struct backlog *changes = &mirror->changes;
        uint64_t measured =
            changes->marks.count ? VECTOR_LAST(&changes->marks).last : changes->after;
        uint64_t progress_ms = mirrors->progress_entry > measured ? now_ms : 0;
        backlog_add(&mirror->messages,
                    (struct backlog_mark){log_tail(self->messages),
                                          self->producers.appended_bytes - mirrors->message_bytes,
                                          now_ms, now_ms});
        backlog_add(&mirror->changes,
                    (struct backlog_mark){log_tail(self->journal.log),
                                          self->journal.appended_bytes - mirrors->journal_bytes,
                                          progress_ms, progress_ms});
    }
    mirrors->message_bytes = self->producers.appended_bytes;
    mirrors->journal_bytes = self->journal.appended_bytes;
}

/* The tail is final only once it has committed, since a takeover may cut or keep what has not. */
static void hand_over(struct partition_state *self, struct mirror *mirror)
{
    uint64_t leases = 0;
    VECTOR_EACH (group, &self->groups)
        leases += (*group)->sets[SET_LEASED].count;
    producer_state_save(self);
    change_record(self, &(Journal__Change)CHANGE(HANDED_OVER, .number = mirror->record.copy_id,
                                                 .seq = self->commit, .settled = leases));
    Journal__MirrorRecord record = mirror->record;
    record.handed_over = true;
    mirror->stopping = false;
    note(self, mirror, record);
}

static void note_if_due(struct partition_state *self, struct mirror *mirror,
                        const Wire__MirrorState *state)
{
    const Journal__MirrorRecord *record = &mirror->record;
    bool moved = mirror->through != record->through || mirror->first_entry != record->first_entry;
    bool grown =
        state->kept_bytes >
        record->kept_bytes + greater(state->keep_bytes / NOTES_PER_BOUND, self->env->round_bytes);
    if (!moved && !grown && !state->lag_ms == !record->behind_since_ms)
        return;
    if (mirror->noted_at_ms + NOTE_EVERY_MS <= self->now.steady_ms)
        note(self, mirror, *record);
    else
        state_wake(self, mirror->noted_at_ms + NOTE_EVERY_MS);
}

static void tend(struct partition_state *self, struct mirror *mirror)
{
    Wire__MirrorState state = mirror_describe(self, mirror, self->now.wall_ms);
    bool holds_room =
        (self->trimming.untrimmed.count || self->journal.needless.count) && state.lag_ms;
    bool in_the_way = holds_room && ledger_is_full(self->ledger, NULL, 0);
    if (state.kept_bytes > state.keep_bytes)
        break_off(self, mirror, WIRE__BREAK__BREAK_KEEP_BYTES);
    else if (in_the_way && state.lag_ms >= HARMLESS_LAG_MS)
        break_off(self, mirror, WIRE__BREAK__BREAK_DISK_FULL);
    else if (mirror->stopping && self->commit == log_tail(self->messages))
        hand_over(self, mirror);
    else
        note_if_due(self, mirror, &state);
    if (holds_room)
        state_wake(self, self->now.steady_ms + HARMLESS_LAG_MS / 10);
    if (mirror->draining_until_ms > self->now.steady_ms)
        state_wake(self, mirror->draining_until_ms);
}

void source_step(struct partition_state *self)
{
    grow_backlogs(self);
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (!mirror->record.broken)
            tend(self, mirror);
}

/* ---- Requests */

/* The id of the copy that the source knows at a site, or 0. */
static uint64_t copy_at(const struct partition_state *self, uint64_t site)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        if (mirror->record.site == site)
            return mirror->record.copy_id;
    return 0;
}

/* A site has one queue of a name, so of two copies there one has been deleted. It may be the one
 * that asks, if its request is late, so the other goes only if the mirror names it. */
static bool make_room(struct partition_state *self, struct task *task)
{
    const Wire__Follow *asked = task->request->follow;
    uint64_t other = copy_at(self, asked->site);
    if (other && other != asked->replaces)
        return false;
    if (other)
        forget(self, other);
    if (self->mirrors.all.count >= LIMIT_MIRRORS)
        task_fail(self, task, WIRE__STATUS__FULL,
                  "a queue may have at most %d mirrors; `shardq queue unmirror` forgets them",
                  LIMIT_MIRRORS);
    return !task->concluded;
}

/* The cut and its mark are in one batch of the journal, so the changes after the mark are just
 * those that the cut lacks. Dead letters that the cut counts as gone have arrived as it says before
 * the mark. */
static void begin(struct partition_state *self, struct task *task)
{
    const Wire__Follow *asked = task->request->follow;
    if (mirrors_stop(self))
        mirror_refuse(self, task);
    else if (!asked->copy_id || !asked->keep_bytes || exports_find(self, asked->copy_id))
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "give the copy's id, and the bytes to keep for it");
    if (task->concluded || !make_room(self, task) || !export_cut(self, task, asked->copy_id))
        return;
    grow_backlogs(self);
    Journal__MirrorRecord record = JOURNAL__MIRROR_RECORD__INIT;
    record.copy_id = asked->copy_id;
    record.site = asked->site;
    record.name = asked->name;
    record.name.len = lesser(asked->name.len, LIMIT_NAME_BYTES);
    record.keep_bytes = asked->keep_bytes;
    record.cut_seq = self->commit;
    record.first_entry = log_tail(self->journal.log) + 1;
    record.began = record.first_entry << POSITION_INDEX_BITS;
    change_record(self, &(Journal__Change)CHANGE(MIRROR_NOTED, .mirror = &record));
    mirrors_write_arrivals(self);
    change_record(
        self, &(Journal__Change)CHANGE(MIRROR_CUT, .number = asked->copy_id, .seq = self->commit));
}

/* A copy has only what some owner has committed. If this one has less, either it has been replaced,
 * and then its note never commits, or the partition has gone back in time. */
static void hear_of_copy(struct partition_state *self, struct mirror *mirror,
                         const Wire__CopyState *copy)
{
    uint64_t first_entry = copy->position >> POSITION_INDEX_BITS;
    if (copy->tail > self->commit || first_entry > log_commit(self->journal.log) + 1) {
        break_off(self, mirror, WIRE__BREAK__BREAK_FORKED);
        return;
    }
    if (copy->broken) {
        break_off(self, mirror, copy->broken);
        return;
    }
    /* The journal grows on after a handover, and a copy that has ended needs none of that. */
    if (copy->ended && mirror->record.handed_over)
        first_entry = UINT64_MAX;
    mirror->through = greater(mirror->through, copy->tail);
    mirror->first_entry = greater(mirror->first_entry, first_entry);
    backlog_pass(&mirror->messages, mirror->through);
    backlog_pass(&mirror->changes, mirror->first_entry - 1);
    if (mirror->first_entry > self->mirrors.progress_entry)
        backlog_forget_times(&mirror->changes);
    const struct export_state *cut = exports_find(self, mirror->record.copy_id);
    if (copy->has_cut)
        end_cut(self, mirror->record.copy_id);
    else if (cut)
        export_pass(self, cut, lesser(mirror->through, cut->tail));
}

/* A transfer that has been refused is not at its target, so it can stay here. It is not sent again
 * in a drain, and its last attempt is given time to be answered. */
static bool is_drained(const struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        if ((*group)->sets[SET_LEASED].count)
            return false;
    const struct transfer *transfer = &self->transfer;
    bool stays = transfer->refused && transfer->next_try_ms <= self->now.steady_ms;
    return mirrors_drain(self) && (!transfer->seqs.count || stays);
}

static void follow_handover(struct partition_state *self, struct task *task, struct mirror *mirror)
{
    Wire__Follow__Handover handover = task->request->follow->handover;
    if (!handover || mirror->stopping || mirror->record.handed_over)
        return;
    if (mirrors_stop(self)) {
        mirror_refuse(self, task); /* Only one copy may take its place. */
        return;
    }
    mirror->draining_until_ms = self->now.steady_ms + DRAIN_MS;
    mirror->stopping = handover == WIRE__FOLLOW__HANDOVER__STOP_NOW ||
                       (handover == WIRE__FOLLOW__HANDOVER__STOP && is_drained(self));
}

/* Folders that were put back from a backup may have numbered other messages since. False while it
 * waits for the read. */
static bool compare_births(struct partition_state *self, struct mirror *mirror,
                           const Wire__CopyState *copy)
{
    uint64_t seq = copy ? copy->birth_seq : 0, birth = 0;
    if (seq <= mirror->through || seq > self->commit)
        return true;
    if (!feed_read_birth(self, mirror, seq, &birth))
        return false;
    if (birth && copy->birth && birth != copy->birth)
        break_off(self, mirror, WIRE__BREAK__BREAK_FORKED);
    return true;
}

static void hear_poll(struct partition_state *self, struct task *task, struct mirror *mirror)
{
    const Wire__Follow *asked = task->request->follow;
    grow_backlogs(self);
    if (asked->keep_bytes && asked->keep_bytes != mirror->record.keep_bytes) {
        Journal__MirrorRecord record = mirror->record;
        record.keep_bytes = asked->keep_bytes;
        note(self, mirror, record);
    }
    if (asked->copy && asked->copy->began)
        hear_of_copy(self, mirror, asked->copy);
    if (!mirror->record.broken)
        follow_handover(self, task, mirror);
}

static void read_cut(struct partition_state *self, struct task *task, const struct mirror *mirror,
                     Wire__Feed *feed)
{
    const Wire__CopyState *copy = task->request->follow->copy;
    const struct export_state *cut = exports_find(self, mirror->record.copy_id);
    if (!cut || !copy || copy->tail < cut->tail) {
        feed_fail_outdated(self, task);
        return;
    }
    Wire__ExportCursor *cursor =
        copy->cursor ? copy->cursor : &(Wire__ExportCursor)WIRE__EXPORT_CURSOR__INIT;
    Wire__ExportCursor after_messages = *cursor;
    after_messages.through = cut->tail;
    export_parts_read(self, task, cut, after_messages);
    if (!task->concluded || task->response.status != WIRE__STATUS__OK)
        return;
    task->journal_seq = cut->journal_seq;
    feed->kind_case = WIRE__FEED__KIND_CUT;
    feed->cut = task_message(task, &wire__feed_cut__descriptor);
    feed->cut->cursor = copy->cursor;
    feed->cut->exported = task->response.exported;
}

static void answer(struct partition_state *self, struct task *task, const struct mirror *mirror,
                   Wire__Feed feed)
{
    const Wire__CopyState *copy = task->request->follow->copy;
    Wire__MirrorState *state = feed.mirror = task_message(task, &wire__mirror_state__descriptor);
    if (mirror) {
        *state = mirror_describe(self, mirror, self->now.wall_ms);
        state->name.len = 0;
        feed.began = mirror->record.began;
        feed.cut_seq = mirror->record.cut_seq;
    } else {
        state->broken = WIRE__BREAK__BREAK_FORGOTTEN;
        feed.began = copy ? copy->began : 0;
    }
    feed.tail = self->commit;
    feed.queue_version = greater(self->queue->version, self->journal.queue_version);
    feed.drained = is_drained(self);
    task->response.result_case = WIRE__RESPONSE__RESULT_FEED;
    task->response.feed = memcpy(task_allocate(task, 1, sizeof(feed)), &feed, sizeof(feed));
}

/* What is committed never changes, so messages and the cut need no fence. The rest does: a deposed
 * owner would call the copy up to date, or its mirror broken. */
void handle_follow(struct partition_state *self, struct task *task)
{
    const Wire__Follow *asked = task->request->follow;
    if (asked->source_id != self->queue->id) {
        feed_fail_outdated(self, task);
        return;
    }
    if (asked->step == WIRE__FOLLOW__STEP__BEGIN && !mirrors_find(self, asked->copy_id))
        begin(self, task);
    struct mirror *mirror = mirrors_find(self, asked->copy_id);
    if (mirror && asked->copy && asked->copy->began && asked->copy->began != mirror->record.began)
        mirror = NULL;
    bool unheard = mirror && asked->step == WIRE__FOLLOW__STEP__POLL && !task->checked;
    if (unheard && !mirror->record.broken && !compare_births(self, mirror, asked->copy))
        return;
    if (unheard && !mirror->record.broken)
        hear_poll(self, task, mirror);
    task->checked = true;
    if (task->concluded)
        return;
    Wire__Feed feed = WIRE__FEED__INIT;
    if (!mirror && asked->step == WIRE__FOLLOW__STEP__BEGIN)
        feed.in_the_way = copy_at(self, asked->site);
    if (!mirror || mirror->record.broken || asked->step == WIRE__FOLLOW__STEP__BEGIN)
        task_looked(self, task);
    else if (asked->step == WIRE__FOLLOW__STEP__MESSAGES)
        feed_messages(self, task, mirror, &feed);
    else if (asked->step == WIRE__FOLLOW__STEP__CUT)
        read_cut(self, task, mirror, &feed);
    else
        feed_changes(self, task, mirror, &feed);
    if (task->response.status == WIRE__STATUS__DAMAGED && asked->step == WIRE__FOLLOW__STEP__POLL)
        break_off(self, mirror, WIRE__BREAK__BREAK_LOSS);
    else if (task->concluded && task->response.status == WIRE__STATUS__OK)
        answer(self, task, mirror, feed);
}

void handle_unmirror(struct partition_state *self, struct task *task)
{
    uint64_t count = 0;
    for (size_t i = self->mirrors.all.count; i-- > 0;) {
        const struct mirror *mirror = &self->mirrors.all.items[i];
        if ((mirror->record.handed_over || mirror->stopping) && !task->request->unmirror->take_back)
            continue;
        forget(self, mirror->record.copy_id);
        count++;
    }
    idempotency_conclude_count(self, task, count);
}
