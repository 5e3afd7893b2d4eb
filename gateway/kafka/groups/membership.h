/* Who belongs to one consumer group: Kafka's classic group protocol as a state machine. Requests
 * and the time go in, and answers and a deadline come out. It does no I/O and reads no clock.
 *
 * Any call may answer the waits of other members, so the caller looks at all its waits afterwards.
 * Nothing here is durable. claims.h says how offsets stay safe when a coordinator is replaced. */
#pragma once

#include "gateway/kafka/groups/rebalance.h"

#define CONSUMER_PROTOCOL_TYPE "consumer"

enum {
    SESSION_TIMEOUT_LEAST_MS = 1000,
    SESSION_TIMEOUT_MOST_MS = 30 * 60 * 1000,
};

/* Who a request says that it is from. */
struct member_identity {
    struct slice id;
    struct slice instance_id;
    int32_t generation;
};

struct member_assignment {
    struct slice member_id;
    struct slice assignment;
};

/* The seed makes member ids, which must differ from those of every other coordinator. */
void membership_init(struct membership *self, struct group_budget *budget, uint64_t seed);
void membership_free(struct membership *self);

/* JoinGroup. With `invite_first`, a dynamic member without an id is only given one, so a client
 * that repeats a join whose answer was lost does not become two members. */
void membership_join(struct membership *self, uint64_t now_ms, const struct member_profile *profile,
                     bool invite_first, struct member_wait *wait);

/* SyncGroup. Returns true if these are the leader's assignments. The caller must then claim their
 * partitions, and call membership_release(). */
bool membership_sync(struct membership *self, uint64_t now_ms, struct member_identity identity,
                     const struct member_assignment *assignments, size_t count,
                     struct member_wait *wait);
/* Hands the assignments out, or with an error starts another rebalance. It does nothing if that
 * generation is over. */
void membership_release(struct membership *self, uint64_t now_ms, int32_t generation,
                        enum kafka_error error);

enum kafka_error membership_heartbeat(struct membership *self, uint64_t now_ms,
                                      struct member_identity identity);
/* The generation is not looked at. A static member may be named by its instance id alone. */
enum kafka_error membership_leave(struct membership *self, uint64_t now_ms,
                                  struct member_identity identity);
/* Whether an OffsetCommit may go ahead. One from outside the group has no id and generation -1. */
enum kafka_error membership_admit_commit(struct membership *self, uint64_t now_ms,
                                         struct member_identity identity);

/* Ends a wait with NOT_COORDINATOR, unless it has been answered. Its member stays until its session
 * times out. */
void membership_abandon(struct membership *self, uint64_t now_ms, const struct member_wait *wait);
/* Removes every member, and ends their waits with `error`. */
void membership_expel_all(struct membership *self, uint64_t now_ms, enum kafka_error error);

/* Applies the timeouts. Returns when to call it again, or NEVER if there is nobody to remember. */
uint64_t membership_step(struct membership *self, uint64_t now_ms);

/* Kafka's own name for the state, such as "PreparingRebalance". */
const char *membership_state_name(const struct membership *self);
/* What all members have. The group must not be empty. */
struct slice membership_protocol_type(const struct membership *self);
