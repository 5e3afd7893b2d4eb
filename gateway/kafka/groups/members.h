/* The members of one consumer group, and the protocols that they have in common. A protocol is a
 * way of assigning partitions, such as "range". Its metadata and the assignments are opaque here.
 *
 * Everything that a member holds is charged to a budget that all groups of a node share. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "proto/arena.h"

enum {
    GROUP_MOST_MEMBERS = 1000,
    MEMBER_MOST_PROTOCOLS = 16,
};

struct group_budget {
    size_t used_bytes;
    size_t most_bytes;
};

/* Returns false, and takes nothing, if that much is not left. */
bool group_budget_take(struct group_budget *budget, size_t bytes);
void group_budget_give_back(struct group_budget *budget, size_t bytes);

struct member_protocol {
    struct slice name;
    struct slice metadata;
};

/* What a member says of itself when it joins. */
struct member_profile {
    struct slice id;
    struct slice instance_id; /* empty unless the member is static */
    struct slice client_id;
    struct slice client_host;
    struct slice protocol_type;
    const struct member_protocol *protocols; /* the preferred one first */
    size_t protocol_count;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
};

struct member {
    struct member_profile profile; /* it points into `storage` */
    void *storage;
    size_t storage_bytes;
    struct buffer assignment;
    uint64_t heard_at_ms;
    struct member_wait *wait; /* its JoinGroup or SyncGroup that has no answer yet, or NULL */
};

/* Set `budget`, and leave the rest zero. */
struct members {
    struct group_budget *budget;
    VECTOR(struct member *) all; /* the oldest first */
};

/* Copies the profile. NULL if the budget has no room. */
struct member *members_add(struct members *members, const struct member_profile *profile);
/* Each of these copies, and returns false with nothing changed if the budget has no room. */
bool members_update(struct members *members, struct member *member,
                    const struct member_profile *profile);
bool members_assign(struct members *members, struct member *member, struct slice assignment);
void members_remove(struct members *members, struct member *member);
void members_clear(struct members *members);

/* Each is NULL if there is no such member. */
struct member *members_find(const struct members *members, struct slice id);
struct member *members_find_instance(const struct members *members, struct slice instance_id);

/* Whether the profile has the members' protocol type, and a protocol that they all have. The member
 * `except`, which may be NULL, is left out. */
bool members_agree_with(const struct members *members, const struct member_profile *profile,
                        const struct member *except);
/* Of the protocols that all members have, the one that most of them prefer. */
struct slice members_elect_protocol(const struct members *members);

/* NULL if the profile does not have it. */
const struct member_protocol *member_protocol_named(const struct member_profile *profile,
                                                    struct slice name);
bool member_protocols_equal(const struct member_profile *a, const struct member_profile *b);
