#include "journal/trimming.h"

#include "journal/changes.h"
#include "journal/seqs.h"

enum {
    TRIM_AFTER_MS = 250
};

void trimming_drop_now(struct partition_state *self)
{
    /* An owner that lags behind the queue's settings may not know of a group, or of retention. */
    if (!self->groups.count || self->queue->version < self->journal.queue_version ||
        state_lacks_parts(self) || state_is_copy(self))
        return;
    uint64_t last = self->settings->retain_ms ? self->retention.seq : self->commit;
    struct trimming *trimming = &self->trimming;
    struct bitmap seqs = bitmap_absent(&self->dropped, trimming->swept + 1, last, UINT64_MAX);
    bitmap_remove(&trimming->newly_done, last + 1, BITMAP_END);
    bitmap_subtract(&trimming->newly_done, &self->dropped);
    bitmap_unite(&seqs, &trimming->newly_done);
    bitmap_free(&trimming->newly_done);
    trimming->swept = last;
    VECTOR_EACH (group, &self->groups)
        bitmap_intersect(&seqs, &(*group)->done);
    change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), &seqs);
    bitmap_free(&seqs);
}

static void spare_answered(struct bitmap *trimmed, const struct kept_answer *kept)
{
    struct arena arena = {0};
    const Journal__Answer *answer = answer_decode(&arena, kept);
    struct bitmap seqs = seqs_decode(answer->seqs, answer->n_seqs);
    bitmap_subtract(trimmed, &seqs);
    bitmap_free(&seqs);
    arena_free(&arena);
}

/* Takes out of `seqs` what somebody may still read. */
static void spare_needed(const struct partition_state *self, struct bitmap *seqs)
{
    bitmap_subtract(seqs, &self->transfer.seqs);
    mirrors_spare(self, seqs);
    VECTOR_EACH (state, &self->exports)
        bitmap_subtract(seqs, &state->pinned);
    VECTOR_EACH (group, &self->groups) {
        bitmap_subtract(seqs, &(*group)->sets[SET_ANCHORS]);
        bitmap_subtract(seqs, &(*group)->sets[SET_BOOKMARKS]);
    }
}

/* Goes on taking out what the sessions' answers name. A new answer names no dropped message. */
static void spare_answers(struct partition_state *self, size_t most_sessions)
{
    struct trimming *trimming = &self->trimming;
    for (; trimming->sparing && most_sessions > 0; most_sessions--) {
        const struct session_state *session = sessions_walk(&self->sessions, WALK_FOR_TRIMMING);
        if (!session) {
            sessions_end_walk(&self->sessions, WALK_FOR_TRIMMING);
            bitmap_subtract(&trimming->untrimmed, &trimming->seqs);
            trimming->journal_seq = journal_position(&self->journal);
            trimming->sparing = false;
            return;
        }
        VECTOR_EACH (kept, &session->others.kept)
            if (kept->journalled)
                spare_answered(&trimming->seqs, kept);
    }
    if (trimming->sparing)
        state_wake(self, self->now.steady_ms);
}

static void choose(struct partition_state *self, size_t most_sessions)
{
    struct trimming *trimming = &self->trimming;
    bitmap_unite(&trimming->seqs, &trimming->untrimmed);
    trimming->sparing = trimming->seqs.count;
    spare_needed(self, &trimming->seqs);
    spare_answers(self, most_sessions);
}

static void trim_if_durable(struct partition_state *self)
{
    struct trimming *trimming = &self->trimming;
    if (trimming->sparing || !trimming->seqs.count ||
        log_commit(self->journal.log) < trimming->journal_seq)
        return;
    log_trim(self->messages, &trimming->seqs);
    bitmap_free(&trimming->seqs);
}

/* An import's holes are durably dropped before the log passes over them. They go as soon as it has,
 * or repair would look for their entries. */
static void trim_holes(struct partition_state *self)
{
    struct bitmap passed = bitmap_of(1, self->commit);
    bitmap_intersect(&passed, &self->trimming.untrimmed);
    log_trim(self->messages, &passed);
    bitmap_subtract(&self->trimming.untrimmed, &passed);
    bitmap_free(&passed);
}

void trimming_resume(struct partition_state *self)
{
    if (state_lacks_parts(self)) {
        trim_holes(self);
        return;
    }
    choose(self, SIZE_MAX);
    trim_if_durable(self);
}

/* It follows the size of a round, so that tests with small ones take several steps too. */
static size_t sessions_per_step(const struct partition_state *self)
{
    return self->env->round_bytes / 32;
}

void trimming_step(struct partition_state *self)
{
    struct trimming *trimming = &self->trimming;
    if (state_lacks_parts(self)) {
        trim_holes(self);
        return;
    }
    spare_answers(self, sessions_per_step(self));
    trim_if_durable(self);
    if (!trimming->wanted || trimming->sparing || trimming->seqs.count)
        return;
    if (!trimming->due_ms)
        trimming->due_ms = self->now.steady_ms + TRIM_AFTER_MS;
    if (trimming->due_ms > self->now.steady_ms) {
        state_wake(self, trimming->due_ms);
        return;
    }
    trimming->wanted = false;
    trimming->due_ms = 0;
    trimming_drop_now(self);
    choose(self, sessions_per_step(self));
    trim_if_durable(self);
}
