/* A consumer group on one partition: what it is done with, and what it has been handed. Only
 * journalled changes alter the first part of the struct; a new owner rebuilds the rest. */
#pragma once

#include "base/clock.h"
#include "base/ranges.h"
#include "journal/groups/attempts.h"
#include "journal/groups/keys.h"
#include "proto/limits.h"

/* Who took a lease. The deliveries of one take share it. */
struct holder {
    uint64_t attempt;
    uint32_t references;
    uint32_t size;
    uint8_t name[];
};

/* A message that has been leased at least once and is not done. */
struct delivery {
    UT_hash_handle hh;
    uint64_t seq;
    uint64_t token; /* of its last lease */
    struct holder *holder;
    uint32_t count;
    bool leased;
    uint64_t duration_ms;    /* of the lease, or else of the delay */
    uint64_t released_at_ms; /* by the wall clock */
    uint64_t first_at_ms;    /* of its first lease, by the wall clock */

    struct heap_node timer; /* its key is the steady_ms at which that duration ends */
    struct key_queue *key;  /* NULL until the scan has met the message */
};

struct redrive_record {
    uint64_t number;
    uint64_t id;
    uint64_t started_at_ms;
    char destination[LIMIT_NAME_BYTES + 1];
    uint32_t rate;
    uint64_t count, moved;
    bool cancelled, failed;
};

struct group {
    uint32_t id;
    struct ranges done;
    struct ranges redrive;                  /* dead letters that are to be sent back */
    VECTOR(struct redrive_record) redrives; /* the last is the one that `redrive` belongs to */
    struct delivery *deliveries;
    struct attempts attempts;
    uint64_t expired;
    uint64_t dead_lettered;

    uint64_t seeks;          /* how many there were; a search that spans a seek begins again */
    uint64_t redrive_due_ms; /* when its rate lets the redrive go on */
    struct heap leases;
    uint64_t highest_delivered; /* no delivery is above it */
    struct keys keys;
    uint64_t scanned;       /* the index has everything up to here */
    uint64_t latest_due_ms; /* no delay ends after it */
    /* A message may be done without a delivery, as by a skip. If it was the oldest of its key, the
     * key is in the wrong heap. These say that the KEY_DELAYED or KEY_LEAVING heap may have such
     * keys. */
    bool recheck_delayed_keys;
    bool recheck_leaving_keys;
    bool may_have_expired;     /* it is worth looking for expired messages again */
    uint64_t expired_held;     /* up to here, every expired message waits for a lease on its key */
    const void *taker;         /* the take that waits for reads; others queue behind it */
    uint64_t empty_generation; /* the state's generation when a take last found nothing */
    uint64_t oldest_seq, oldest_time_ms; /* its oldest message, when the stats last read it */
    uint64_t oldest_sought;              /* the message that the stats are reading, or 0 */
    uint64_t oldest_look_ms;             /* the stats begin no other read before this */
    struct {
        uint64_t after, last;
    } unsearched; /* messages that may be another group's: see consumer/foreign.h */
    struct {
        uint64_t received, released, done, expired, dead_lettered;
    } counted; /* in this term */
};

struct group *group_create(uint32_t id, const struct ranges *dropped, struct coordinator_env *env);
void group_destroy(struct group *group);

/* Everything at or below it is done. */
uint64_t group_pointer(const struct group *group);

struct delivery *group_look_up(const struct group *group, uint64_t seq);

static inline struct delivery *group_delivery(const struct group *group, uint64_t seq)
{
    return seq <= group->highest_delivered ? group_look_up(group, seq) : NULL;
}

static inline bool group_has_leased(const struct group *group, uint64_t seq)
{
    const struct delivery *delivery = group_delivery(group, seq);
    return delivery && delivery->leased;
}

struct lease_terms {
    uint64_t token;
    uint32_t count; /* 0 for one more than before */
    uint32_t lease_ms;
    struct slice holder;
    uint64_t first_at_ms; /* the time of the first lease, for messages that have had none */
    uint64_t attempt;
};

void group_lease(struct group *group, const struct ranges *seqs, struct lease_terms terms,
                 struct instant now);
void group_extend(struct group *group, const struct ranges *seqs, uint32_t lease_ms,
                  struct instant now);
void group_release(struct group *group, const struct ranges *seqs, uint64_t delay_ms,
                   uint64_t released_at_ms, struct instant now);
void group_finish(struct group *group, const struct ranges *seqs);

/* Starts afresh, done with `dropped` and with everything up to `seq`. */
void group_seek(struct group *group, uint64_t seq, const struct ranges *dropped);

void group_restart_leases(struct group *group, struct instant now);

/* Tells a message's delivery, if it has one, which key it holds up. */
void group_attach(struct group *group, uint64_t seq, struct key_queue *key);

/* The steady_ms at which a delay ends. However the wall clock jumps, it is never longer. */
uint64_t delay_end(uint64_t began_at_ms, uint64_t delay_ms, struct instant now);
