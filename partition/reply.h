/* Putting messages together for an answer. It copies or holds them as their reads arrive, over any
 * number of steps, so it needs no more of the log in the cache than one entry. */
#pragma once

#include "journal/state.h"
#include "partition/body_parts.h"
#include "proto/batch_builder.h"

/* A column of the answer that is no part of its batch. Zeros at its end are left out until it is
 * sent, and the journal stores it in that short form. */
struct column {
    uint32_t *items;
    size_t count;
    size_t capacity;
};

struct reply {
    struct bitmap seqs; /* what it is to hold; once it is filled, what it holds */
    uint32_t group;
    bool for_export; /* it has every group's messages, with their delays, paths and only_groups */
    bool allows_parts, in_parts; /* its bodies may be, and are, in `parts` and not in `builder` */
    uint64_t passed;             /* the last seq_id dealt with */
    size_t weight, expected_weight, most_weight;
    size_t charged_bytes;
    uint64_t last_seq, last_time_ms;

    struct batch_builder builder;
    struct body_parts parts;
    struct column earlier_deliveries, only_groups;
    struct column transferred; /* these two are as in wire.FeedMessages */
    uint64_t batch_end;
    VECTOR(uint64_t) seq_steps, time_steps;
    VECTOR(uint32_t) id_counts;
    VECTOR(uint64_t) id_births, id_shifts;
    VECTOR(Wire__Origin *) origins;
    Wire__Batch batch;
    Wire__Messages messages;
};

enum filling {
    FILLED, /* with all, or up to `most_weight` */
    FILL_WAITING,
    FILL_DAMAGED, /* the message after `passed` is damaged; it holds those before */
    FILL_TRIMMED,
};

/* Whether the node's budget has room for another. If not, the coordinator wakes again soon. */
bool reply_may_begin(struct partition_state *self);

/* How many messages an answer may have, if so many were asked for. */
static inline size_t reply_count_allowed(uint32_t asked)
{
    return lesser(greater(asked, 1), LIMIT_ANSWER_MESSAGES);
}

/* Takes `seqs`. `weight` is what they are expected to weigh, or 0. */
struct reply *reply_create(uint32_t group, struct bitmap seqs, size_t weight);
void reply_destroy(struct partition_state *self, struct reply *reply);

enum filling reply_fill(struct partition_state *self, struct reply *reply);

/* Notes how often the group has been handed each message so far. */
void reply_count_deliveries(struct reply *reply, const struct group *group);

/* Both point into the reply. */
uint32_t *reply_column(const struct reply *reply, struct column *column, size_t *count);
Wire__Messages *reply_messages(struct reply *reply);
/* Gives the payloads that the answer's bodies lie in, as frame_encode_sharing() takes them. They
 * last as long as the reply, to which no more can be added. */
const struct payloads *reply_share_bodies(struct reply *reply);
