/* The consumer groups that this node coordinates, and the requests that are at work on each.
 *
 * A group is in memory while it has members or requests. Its offsets are not: they are the pointers
 * of the native group of its name, on each topic.
 *
 * Requests that touch a group's offsets take turns, in the order of their arrival. So commits take
 * effect in the order in which the membership admitted them, and all that one generation committed
 * is in place before the next gets its assignments or fetches an offset. */
#pragma once

#include "gateway/kafka/groups/claims.h"
#include "gateway/kafka/groups/membership.h"
#include "gateway/kafka/job.h"

enum {
    KAFKA_REQUEST_GROUPS = 4096 /* that one request may name */
};

struct consumer_group {
    struct native_name name;
    struct buffer id;
    struct membership membership;
    struct claims claims;

    UT_hash_handle hh;
    struct group_table *table;
    struct group_visit *visits; /* the oldest first */
    struct kafka_job *timer;
};

/* One request's stay at a group. It is the first member of the job's state. */
struct group_visit {
    struct consumer_group *group; /* NULL outside the stay */
    struct member_wait wait;
    uint64_t epoch; /* the membership's, when it asked for its turn */

    struct kafka_job *job;
    struct group_visit *prev, *next;
    bool queued;
    uint64_t give_up_at_ms;
    kafka_step *then;
};

/* The first group in memory, or NULL. The others follow by `hh.next`. */
struct consumer_group *groups_first(struct kafka_job *job);
/* NULL unless it is in memory. */
struct consumer_group *groups_find(struct kafka_job *job, const struct native_name *name);

/* A client may deal with a group if it has those rights, in the group of that name, to one of the
 * topics that the members read, or to any queue at all while they read none. `group` is NULL if it
 * is not in memory. */
bool group_allows(const struct kafka_job *job, const struct native_name *name,
                  const struct consumer_group *group, unsigned rights);
/* Whether the group's present members have been assigned any partition of the topic. */
bool group_reads(const struct consumer_group *group, struct slice topic);

/* Begins the job's stay, unless it returns an error. With `rights` 0, group_allows() is not asked.
 */
enum kafka_error group_enter(struct kafka_job *job, struct slice group_id, unsigned rights);
/* Ends it, with its turn and its wait. It is an API's `release`, and may be called before that. */
void group_leave(struct kafka_job *job);

/* Runs `then` once the membership has answered the visit's wait. Call it in place of kafka_then().
 */
void group_await_answer(struct kafka_job *job, kafka_step *then);
/* Runs `then` once the job has its turn, or has given up. Call it in place of kafka_then(), in the
 * step that called group_enter(). */
void group_await_turn(struct kafka_job *job, kafka_step *then);
bool group_has_turn(const struct kafka_job *job);
void group_end_turn(struct kafka_job *job);

/* Reports that a claim of the job's epoch can no longer be relied on. */
void group_lose_claims(struct kafka_job *job);
