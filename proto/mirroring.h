/* What people are told of a queue's mirrors, and of a queue that is a copy. `queue show`, `status`,
 * the HTTP API, the metrics and the dashboard all take their sums and their words from here. */
#pragma once

#include "proto/copies.h"

enum {
    FAR_BEHIND_MS = 60 * 1000,
    /* While one mirror replaces another, the partitions may not all know the same ones. */
    MOST_SUMMED_MIRRORS = 2 * LIMIT_MIRRORS,
};

/* Nodes report these numbers to each other, so a new one goes at the end. */
enum mirror_status {
    /* At either site. */
    MIRROR_FOLLOWING,
    MIRROR_BEHIND,
    MIRROR_BROKEN,
    /* At the source. */
    MIRROR_HANDED_OVER,
    /* At the copy. */
    MIRROR_FILLING,
    MIRROR_SWITCHING,
    MIRROR_SILENT,
    MIRROR_SOURCE_DELETED,
    MIRROR_PROMOTED,
    MIRROR_STATUSES,
};

struct mirror_status_kind {
    const char *name;  /* in JSON, in a metric's label and in the clients */
    const char *title; /* for people */
    const char *description;
    const char *remedy; /* NULL if there is nothing to do */
    bool trouble;       /* `status` and the log name it */
    bool ended;         /* nothing more is copied, so a lag that grows means nothing */
};

extern const struct mirror_status_kind mirror_status_kinds[MIRROR_STATUSES];

/* Each takes one partition's state, or the sum of them all. */
enum mirror_status mirror_status_at_source(const Wire__MirrorState *state);
enum mirror_status mirror_status_at_copy(const Wire__Copy *record, const Wire__CopyState *state);

/* Whether a planned switch has been asked for or has begun, and has not ended. */
static inline bool copy_is_switching(const Wire__Copy *record)
{
    return record->state == WIRE__COPY__STATE__ASKED ||
           record->state == WIRE__COPY__STATE__SWITCHING;
}

struct mirror_sum {
    Wire__MirrorState state;
    /* Each partition has an equal part of the bound, and the first to pass it breaks the mirror. */
    unsigned fullest_percent;
};

/* A queue's partitions together: counts are summed, and anything else is the worst of them. All
 * zero is empty. It borrows the mirrors' names. */
struct mirroring {
    size_t partitions;
    Wire__CopyState copy; /* it counts only if the queue's record has a Copy */
    struct mirror_sum mirrors[MOST_SUMMED_MIRRORS];
    size_t mirror_count;
    bool handed_over;
};

/* Adds one partition. `copy` may be NULL. */
void mirroring_add(struct mirroring *sum, const Wire__CopyState *copy,
                   Wire__MirrorState *const *mirrors, size_t mirror_count);

static inline void mirroring_add_partition(struct mirroring *sum, const Wire__PartitionState *state)
{
    mirroring_add(sum, state->copy, state->mirrors, state->n_mirrors);
}

unsigned mirror_kept_percent(const Wire__MirrorState *state);

struct mirror_words {
    char text[384];
};

/* The status's description, with the cause if it is MIRROR_BROKEN. */
struct mirror_words mirror_status_describe(enum mirror_status status, Wire__Break broken);

enum promotion_kind {
    PROMOTION_PLANNED,
    PROMOTION_FORCED,
    PROMOTION_CANCELLED,
};

/* Why that must not be asked of the queue. The text is empty if it may be. */
struct mirror_words promotion_refusal(const Wire__Queue *queue, const struct mirroring *sum,
                                      enum promotion_kind kind);

/* The Promote.attempt that asks for a planned switch, or calls off the one that is under way. */
static inline uint32_t promotion_attempt(const Wire__Copy *record)
{
    return record->attempt + (record->state == WIRE__COPY__STATE__FOLLOWING);
}
