/* What a partition has held: its messages, and its groups' progress after every change. history.h
 * keeps these up to date. */
#pragma once

#include "journal/state.h"
#include "tests/sim/model.h"

struct past_message {
    struct message_id id;
    uint64_t time_ms;
    uint64_t digest; /* of all else that a client can see */
    bool ends_batch;
};

struct past_group {
    struct bitmap done;
    struct bitmap delivered;  /* and not done */
    VECTOR(uint64_t) digests; /* for each of those, of its delivery count and its reason */
};

struct moment {
    uint64_t entry; /* of the journal, with which it commits */
    struct past_group groups[MODEL_GROUPS];
    struct bitmap dropped;
    struct arrival dead_letters; /* how far those that have left by now reach in their queue */
    size_t match;                /* in a copy, it is this moment of the source's or a later one */
};

struct past {
    uint64_t partition;
    uint64_t source;                      /* the partition that it is a copy of, or 0 */
    uint64_t term;                        /* of its newest owner */
    uint64_t commit, journal_commit;      /* the highest that any owner has seen */
    VECTOR(struct past_message) messages; /* seq_id 1 first */
    VECTOR(struct moment) moments;        /* never empty */

    /* For copy_model.c. */
    bool unchecked;       /* the last moment is new, or the owner is */
    uint64_t whole_entry; /* with which a copy has become whole, or 0 */
    bool broken;
};

struct history {
    VECTOR(struct past *) pasts;

    const struct partition_state *stepping;
    /* Its last message, whose bytes are written only after log_append() has returned. */
    struct slice appended;
    uint64_t appended_seq;
    bool appended_ends_batch;
};

/* NULL if no owner has served it. */
struct past *history_find(const struct history *history, uint64_t partition);

/* Whether a change of that kind can make a new moment. */
bool moment_follows(const Journal__Change *change);
/* Adds the progress that the owner has after the change, which may be NULL. False if that is no
 * different from the last. */
bool moment_add(struct past *past, const struct partition_state *state,
                const Journal__Change *change, const struct bitmap *seqs);
void moment_free(struct moment *moment);
/* It compares the first `groups` of them. */
bool moment_equal(const struct moment *a, const struct moment *b, uint32_t groups);
