/* A message that has been leased at least once and is not done: as memory has it, and as a row of
 * the group's DELIVERIES table. */
#pragma once

#include "base/bytes.h"
#include "base/heap.h"
#include "proto/journal.pb-c.h"

#include <uthash.h>

/* Who took a lease. The deliveries of one take share it. */
struct holder {
    uint64_t attempt;
    uint32_t references;
    uint32_t size;
    uint8_t name[];
};

/* Why a worker gave a message back. The deliveries of one nack share it. */
struct reason {
    uint32_t references;
    uint32_t size;
    uint8_t text[];
};

struct delivery {
    UT_hash_handle hh;
    uint64_t seq;
    uint64_t token; /* of its last lease */
    struct holder *holder;
    struct reason *reason; /* the last that a nack gave, or NULL */
    uint32_t count;
    bool leased;
    uint64_t duration_ms;    /* of the lease, or else of the delay */
    uint64_t released_at_ms; /* by the wall clock */
    uint64_t first_at_ms;    /* of its first lease, by the wall clock */

    struct heap_node timer; /* its key is the steady_ms at which that duration ends */
    struct key_queue *key;  /* NULL while the message is not in the index */
};

static inline struct slice delivery_reason(const struct delivery *delivery)
{
    const struct reason *reason = delivery ? delivery->reason : NULL;
    return reason ? (struct slice){reason->text, reason->size} : (struct slice){0};
}

/* All of a delivery but its message. It borrows the holder's name and the reason. */
struct delivery_record {
    uint64_t token, count, leased, duration_ms, released_at_ms, first_at_ms, attempt;
    /* The steady_ms at which the duration ends. It means something only to the owner of `term`. */
    uint64_t term, ends_at_ms;
    struct slice holder;
    struct slice reason;
};

struct delivery_record delivery_record_of(const struct delivery *delivery, uint64_t term);
bool delivery_records_equal(const struct delivery_record *a, const struct delivery_record *b);

/* The changes that make such a delivery from nothing. The second is needed only if it is not
 * leased.
 */
Journal__Change delivery_leased_change(const struct delivery_record *record, uint32_t group);
Journal__Change delivery_released_change(const struct delivery_record *record, uint32_t group);

/* A row's data is the record's numbers, as varints, then the reason's size likewise, the reason and
 * the holder's name. Data that is malformed or missing reads as one delivery that has ended. */
void delivery_encode(const struct delivery_record *record, struct buffer *out);
struct delivery_record delivery_decode(struct slice data);
