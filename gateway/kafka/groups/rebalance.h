/* The state of one consumer group's membership, and the transitions of a rebalance. membership.h
 * has the requests that cause them.
 *
 *   EMPTY --> PREPARING --> COMPLETING --> STABLE      Any change of members leads back to
 *             members       the leader                 PREPARING, or to EMPTY if none is left.
 *             join again    assigns
 *
 * Eager and cooperative rebalances look alike here: a cooperative one is two of these in a row. */
#pragma once

#include "base/clock.h"
#include "gateway/kafka/errors.h"
#include "gateway/kafka/groups/members.h"

enum {
    /* A new group waits this long after each arrival, so members that start together share one
     * rebalance. */
    FIRST_REBALANCE_DELAY_MS = 300
};

enum membership_state {
    MEMBERSHIP_EMPTY,
    MEMBERSHIP_PREPARING,
    MEMBERSHIP_COMPLETING,
    MEMBERSHIP_STABLE,
};

/* A member as its leader is told of it. */
struct member_summary {
    struct slice id;
    struct slice instance_id;
    struct slice metadata;
};

/* The answer to a JoinGroup or a SyncGroup. The caller provides it, all zero, and keeps it in place
 * until it is `answered`. Its contents lie in its arena, which the caller frees. */
struct member_wait {
    bool answered;
    enum kafka_error error;
    struct arena arena;

    int32_t generation;
    struct slice member_id;
    struct slice leader_id;
    struct slice protocol;
    struct member_summary *members; /* only the leader gets them */
    size_t member_count;

    struct slice assignment;
};

struct membership {
    enum membership_state state;
    int32_t generation;
    /* A new one begins with the first member of an empty group, and with each commit from outside.
     * So no member belongs to two epochs. */
    uint64_t epoch;
    struct members members;
    struct members invited; /* they have been given an id, and have yet to join with it */
    struct member *leader;  /* NULL, or any member, while the state is PREPARING */
    struct buffer protocol;
    bool assigned; /* in COMPLETING: the leader's assignments have come, and wait to be released */
    uint64_t phase_ends_ms;   /* of PREPARING or COMPLETING */
    uint64_t gather_until_ms; /* PREPARING lasts at least this long; 0 if the group is not new */
    uint64_t random;
};

/* Starts a rebalance, unless one is being prepared already. */
void rebalance_begin(struct membership *self, uint64_t now_ms);
/* Answers the joins and begins the next generation, if the time for that has come. */
void rebalance_try_to_complete(struct membership *self, uint64_t now_ms);
/* Removes the member, and ends its wait with `error`. The others must then rebalance. */
void rebalance_without(struct membership *self, uint64_t now_ms, struct member *member,
                       enum kafka_error error);

/* Each of these ends the member's wait, if it has one, and starts its session timeout again. */
void rebalance_answer_join(const struct membership *self, uint64_t now_ms, struct member *member,
                           struct slice leader_id);
void rebalance_answer_sync(uint64_t now_ms, struct member *member);
void rebalance_refuse(uint64_t now_ms, struct member *member, enum kafka_error error);

/* Copies bytes into the answer's arena. Empty ones become Kafka's null. */
struct slice member_wait_keep(struct member_wait *wait, struct slice bytes);
