/* The leases that one share session holds on one partition.
 *
 * Kafka's clients acknowledge an offset, while an owner wants the receipt of a delivery, so the
 * gateway remembers the receipts. Nothing here is durable. A receipt that is lost leaves its
 * message leased until the lease lapses, and the message is then delivered again. */
#pragma once

#include "gateway/kafka/job.h"

/* These are Kafka's numbers. */
enum acknowledge_type {
    ACKNOWLEDGE_GAP, /* the client has found no record at that offset */
    ACKNOWLEDGE_ACCEPT,
    ACKNOWLEDGE_RELEASE,
    ACKNOWLEDGE_REJECT,
    ACKNOWLEDGE_RENEW,
    ACKNOWLEDGE_TYPES,
};

struct acknowledgement {
    int64_t first, last;
    KAFKA_ARRAY(int8_t) types; /* one for each offset, or one for all */
};

struct lease {
    uint64_t seq, delivery;
    uint64_t until_ms;
    enum acknowledge_type mark; /* what is about to be done with it, or 0 for nothing */
};

/* All zero holds nothing. */
struct leases {
    uint64_t partition_id;
    uint32_t group_id;
    uint32_t lease_ms;
    VECTOR(struct lease) held;       /* by seq_id */
    size_t calls[ACKNOWLEDGE_TYPES]; /* for each mark, one more than its call's index, or 0 */
};

/* Remembers the answer to a take. A message's new receipt replaces its earlier one. */
void leases_add(struct leases *leases, uint64_t partition_id, const Wire__Messages *messages,
                uint64_t now_ms);
/* An owner honours a lapsed lease until somebody else has had its message, so these are forgotten
 * only when their room is needed. */
void leases_forget_lapsed(struct leases *leases, uint64_t now_ms);

/* Marks the leases that are named. It marks none if the list is malformed, or has a type above
 * `greatest`. An offset that is not held is an error too, but the others are marked all the same.
 */
struct kafka_failure leases_mark(struct leases *leases, const struct acknowledgement *list,
                                 size_t count, enum acknowledge_type greatest);
void leases_mark_all_released(struct leases *leases);

/* Starts a settle for each kind of mark. */
void leases_start_settling(struct leases *leases, struct kafka_job *job, const char *queue);
/* Once those calls have finished, this clears the marks and forgets the leases that have ended. */
struct kafka_failure leases_finish_settling(struct leases *leases, struct kafka_job *job);
