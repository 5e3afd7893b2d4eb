/* The members of share groups, as their coordinator knows them.
 *
 * Every member is assigned all the partitions of its topics, because leases, and not assignments,
 * keep two members from having the same key. So no member's assignment depends on another's, there
 * is no rebalance, and nothing here needs to be durable. After a change of coordinator, the members
 * join again. */
#pragma once

#include "gateway/kafka/share/session.h"

enum {
    SHARE_HEARTBEAT_INTERVAL_MS = 3000,
    SHARE_MEMBER_TIMEOUT_MS = 45000,
    SHARE_CLIENT_TEXT_BYTES = 128, /* what is kept of a client's id and rack */
};

struct subscribed_topic {
    struct native_name name;
    struct kafka_uuid id;
    uint32_t partitions; /* 0 while there is no such topic */
};

/* The access key is part of it, so that no key can act for another's member. */
struct share_member_key {
    struct native_name group;
    char access_key[LIMIT_NAME_BYTES + 1];
    char id[SHARE_MEMBER_ID_BYTES + 1];
};

struct share_member {
    struct share_member_key key;
    int32_t epoch; /* it rises whenever the assignment changes */
    char client_id[SHARE_CLIENT_TEXT_BYTES], rack[SHARE_CLIENT_TEXT_BYTES], host[KAFKA_HOST_BYTES];
    KAFKA_ARRAY(struct subscribed_topic) topics;

    uint64_t heard_ms;
    UT_hash_handle hh;
};

/* Each of these first drops the members that have been silent for too long. A member lasts until
 * the next such call. */

/* NULL if there is none. Otherwise the member counts as heard from. */
struct share_member *share_member_find(struct kafka_gateway *gateway,
                                       const struct share_member_key *key);
/* Adds the member if it is new, and gives it a copy of these topics. NULL if memory is short. */
struct share_member *share_member_put(struct kafka_gateway *gateway,
                                      const struct share_member_key *key,
                                      const struct subscribed_topic *topics, size_t count);
void share_member_remove(struct kafka_gateway *gateway, const struct share_member_key *key);
/* The first of all the node's members, of any group. `hh.next` leads to the others. */
const struct share_member *share_members(struct kafka_gateway *gateway);
bool share_group_has_members(struct kafka_gateway *gateway, const struct native_name *group);

/* A member's assignment, as responses have it. */
struct assigned_topic {
    struct kafka_uuid id;
    struct slice name;
    KAFKA_ARRAY(int32_t) partitions;
};

struct assignment {
    KAFKA_ARRAY(struct assigned_topic) topics;
};

struct assignment share_member_assignment(const struct share_member *member, struct kafka_job *job);

/* Whether the client may see all of the member's topics. Otherwise it is not shown the member. */
bool share_member_is_visible(const struct share_member *member, const struct kafka_job *job);
