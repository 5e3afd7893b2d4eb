#include "partition/mirror/copy.h"

#include "consumer/indexing.h"
#include "partition/handlers.h"
#include "partition/mirror/copy_feeds.h"
#include "partition/mirror/copy_record.h"
#include "partition/mirror/feed.h"

enum {
    STAGED_MS = 10000,    /* the start of a batch waits so long for its end */
    NOTE_EVERY_MS = 1000, /* while messages arrive */
    IDLE_NOTE_EVERY_MS = 60000,
};

/* This comes before any request that the new queue serves. Its age counts from the last heartbeat,
 * since whatever the source did after that is unknown. */
static void note_promotion(struct partition_state *self)
{
    const struct copy *copy = &self->copy;
    Journal__CopyRecord record = copy->record;
    record.promoted = true;
    record.last_tail = log_tail(self->messages);
    if (!record.ended)
        record.last_lag_ms = copy->heard_at_ms
                                 ? self->now.steady_ms - copy->heard_at_ms + copy->lag_ms
                                 : greater(self->now.wall_ms, record.as_of_ms) - record.as_of_ms;
    copy_note(self, record);
}

void copy_step(struct partition_state *self)
{
    const struct copy *copy = &self->copy;
    if (!self->queue->copy)
        return;
    if (!state_is_copy(self) && !copy->record.promoted && self->env->format >= FORMAT_OF_MIRRORS)
        note_promotion(self);
    if (copy->staged_count && state_is_copy(self) &&
        copy->staged_at_ms + STAGED_MS > self->now.steady_ms)
        state_wake(self, copy->staged_at_ms + STAGED_MS);
    else if (copy->staged_count)
        copy_clear_staged(self);
    for (size_t i = 0; state_is_copy(self) && i < self->groups.count; i++)
        indexing_relieve(self, self->groups.items[i]);
}

static void hear_lag(struct partition_state *self, const Wire__Feed *feed)
{
    struct copy *copy = &self->copy;
    const Journal__CopyRecord *record = &copy->record;
    copy->heard_at_ms = self->now.steady_ms;
    copy->lag_ms = feed->mirror->lag_ms;
    bool changed = copy->source_tail != record->source_tail || copy->birth_seq != record->birth_seq;
    if (copy->noted_at_ms + (changed ? NOTE_EVERY_MS : IDLE_NOTE_EVERY_MS) <= self->now.steady_ms)
        copy_note(self, *record);
}

/* A copy keeps to the first cut that it has heard of. A later one means that the source has
 * forgotten that one. If the source has forgotten a cut of which the copy never heard, nothing is
 * lost, and the mirror asks for another. False unless the feed is of the copy's cut. */
static bool admit(struct partition_state *self, struct task *task, const Wire__Feed *feed)
{
    Journal__CopyRecord record = self->copy.record;
    if (!feed->mirror)
        return copy_fail_malformed(self, task, "it names no mirror");
    if (feed->began < record.began ||
        (!record.began && feed->mirror->broken == WIRE__BREAK__BREAK_FORGOTTEN)) {
        feed_fail_outdated(self, task);
    } else if (record.began && feed->began > record.began) {
        copy_break(self, WIRE__BREAK__BREAK_FORGOTTEN);
    } else if (feed->mirror->broken) {
        copy_break(self, feed->mirror->broken);
    } else if (!record.began) {
        record.began = record.position = feed->began;
        copy_note(self, record);
    }
    return !task->concluded && !self->copy.record.broken;
}

/* False if the task must wait, or has failed. A group that the record lacks would be taken for one
 * that is deleted, and its progress would be lost. */
static bool take(struct partition_state *self, struct task *task, const Wire__Feed *feed)
{
    if (!admit(self, task, feed))
        return !task->concluded;
    self->copy.source_tail = greater(self->copy.source_tail, feed->tail);
    if (feed->kind_case == WIRE__FEED__KIND_MESSAGES)
        return copy_take_messages(self, task, feed);
    if (!feed->kind_case) {
        hear_lag(self, feed);
        return true;
    }
    if (self->queue->copy->source_version < feed->queue_version)
        return copy_await_earlier(self, task);
    return (feed->kind_case == WIRE__FEED__KIND_CUT ? copy_take_cut : copy_take_changes)(self, task,
                                                                                         feed);
}

/* The source lets go of what the answer names, so that must have committed. An answer that rests on
 * no write is fenced, so that the mirror does not stay with a deposed owner. */
static void conclude(struct partition_state *self, struct task *task, bool wrote)
{
    Wire__CopyState *state = task_allocate(task, 1, sizeof(*state));
    *state = copy_describe(self, self->now);
    state->tail = log_tail(self->messages);
    state->cursor = task_message(task, &wire__export_cursor__descriptor);
    state->cursor->group_parts = self->copy.record.group_parts;
    state->cursor->dedup_seq = self->copy.record.dedup_seq;
    task->response.result_case = WIRE__RESPONSE__RESULT_COPY;
    task->response.copy = state;
    task_appended(self, task);
    (wrote ? task_wrote : task_looked)(self, task);
}

void handle_apply(struct partition_state *self, struct task *task)
{
    const Wire__Feed *feed = task->request->apply->feed;
    const Journal__CopyRecord *record = &self->copy.record;
    if (task->request->apply->copy_id != self->queue->id || !state_is_copy(self))
        feed_fail_outdated(self, task);
    else if (!feed || record->broken || record->ended || take(self, task, feed))
        conclude(self, task, feed && feed->kind_case);
}
