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
        state_lacks_parts(self))
        return;
    uint64_t last = self->settings->retain_ms ? self->retention.seq : self->commit;
    struct trimming *trimming = &self->trimming;
    struct ranges seqs = seqs_missing(&self->dropped, trimming->swept + 1, last, UINT64_MAX);
    ranges_remove(&trimming->newly_done, last + 1, UINT64_MAX - 1);
    seqs_subtract(&trimming->newly_done, &self->dropped);
    seqs_add(&seqs, &trimming->newly_done);
    ranges_free(&trimming->newly_done);
    trimming->swept = last;
    VECTOR_EACH (group, &self->groups)
        seqs_intersect(&seqs, &(*group)->done);
    change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), &seqs);
    ranges_free(&seqs);
}

static void add_answered(struct ranges *needed, const struct kept_answer *kept)
{
    struct arena arena = {0};
    const Journal__Answer *answer = answer_decode(&arena, kept);
    struct ranges seqs = seqs_decode(answer->seqs, answer->n_seqs);
    seqs_add(needed, &seqs);
    ranges_free(&seqs);
    arena_free(&arena);
}

static void choose(struct partition_state *self)
{
    struct ranges *seqs = &self->trimming.seqs;
    seqs_add(seqs, &self->trimming.untrimmed);
    if (!seqs->count)
        return;
    struct ranges needed = {0};
    seqs_add(&needed, &self->transfer.seqs);
    VECTOR_EACH (state, &self->exports)
        seqs_add(&needed, &state->pinned);
    for (struct session_state *session = self->sessions.quietest; session; session = session->next)
        VECTOR_EACH (kept, &session->others.kept)
            if (kept->journalled)
                add_answered(&needed, kept);
    seqs_subtract(seqs, &needed);
    seqs_intersect(&self->trimming.untrimmed, &needed);
    ranges_free(&needed);
    self->trimming.journal_seq = journal_position(&self->journal);
}

static void trim_if_durable(struct partition_state *self)
{
    struct trimming *trimming = &self->trimming;
    if (log_commit(self->journal.log) < trimming->journal_seq)
        return;
    VECTOR_EACH (range, &trimming->seqs)
        log_trim(self->messages, range->first, range->last);
    ranges_free(&trimming->seqs);
}

/* An import's holes are durably dropped before the log passes over them. They go as soon as it has,
 * or repair would look for their entries. */
static void trim_holes(struct partition_state *self)
{
    struct ranges *holes = &self->trimming.untrimmed;
    VECTOR_EACH (range, holes)
        if (range->first <= self->commit)
            log_trim(self->messages, range->first, lesser(range->last, self->commit));
    ranges_remove(holes, 1, self->commit);
}

void trimming_resume(struct partition_state *self)
{
    if (state_lacks_parts(self)) {
        trim_holes(self);
        return;
    }
    choose(self);
    trim_if_durable(self);
}

void trimming_step(struct partition_state *self)
{
    struct trimming *trimming = &self->trimming;
    if (state_lacks_parts(self)) {
        trim_holes(self);
        return;
    }
    trim_if_durable(self);
    if (!trimming->wanted || trimming->seqs.count)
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
    choose(self);
    trim_if_durable(self);
}
