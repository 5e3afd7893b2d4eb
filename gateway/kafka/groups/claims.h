/* The claims that a coordinator holds for one group. They are what keeps a deposed member from
 * moving an offset.
 *
 * A claim is a generation that a partition's owner gives out (partition/commit.c). It ends all
 * earlier ones, and only a commit that carries the latest has any effect. A partition is claimed
 * before it is first assigned, which shuts out the members of every earlier coordinator. The
 * members of this coordinator share the claim, and the membership tells their generations apart.
 *
 * A claim is never renewed for the members that it was made for. Another coordinator's members may
 * have had the partition in between, and these would then commit over their progress. So if a claim
 * is lost, or a commit under it may still be on its way, all members are expelled. They join again
 * in a new epoch, under new claims, and fetch their offsets afresh. */
#pragma once

#include "gateway/kafka/groups/members.h"
#include "gateway/kafka/names.h"

#include <uthash.h>

struct topic_claims {
    struct native_name topic;
    uint64_t generations[LIMIT_PARTITIONS]; /* 0 where there is no claim */
    UT_hash_handle hh;
};

/* Set `budget`, and leave the rest zero. */
struct claims {
    struct group_budget *budget;
    uint64_t epoch; /* of the membership that they were made for */
    bool lost;
    struct topic_claims *topics;
};

void claims_clear(struct claims *claims);
/* Forgets the claims of any earlier epoch. False if this epoch's have been lost. */
bool claims_use_epoch(struct claims *claims, uint64_t epoch);

/* NULL if no partition of the topic has been claimed. */
struct topic_claims *claims_of_topic(const struct claims *claims, struct slice topic);
/* 0 if there is no claim. */
uint64_t claims_generation(const struct claims *claims, struct slice topic, size_t partition);
/* False if the budget has no room. */
bool claims_record(struct claims *claims, struct slice topic, size_t partition,
                   uint64_t generation);
