/* The rule of delivery: messages with one key go out in seq_id order, and none goes out while
 * another of its key is leased. Messages without a key count as one key.
 *
 * Each group scans the log, only as far as it needs to, into an index with a queue for each key
 * (scan.h). A key is ready if none of its messages is leased and its oldest is not delayed, out of
 * deliveries or on its way to another queue (placing.h). A take merges the ready keys' queues, so
 * it may get several messages of one key, all under the same lease (picking.h). When the index has
 * used up its memory it is written to pages, and the scan goes on (indexing.h, spill.h).
 *
 * Leases are durable, and the index is only as of its last spill. So before a new owner chooses
 * anything it reads every message that was leased since, and so learns which keys are held up. */
#pragma once

#include "consumer/picking.h"
#include "consumer/scan.h"

struct order_request {
    size_t max_count;
    bool leasing;
    bool key_by_key;
    uint64_t arrived_ms;
    const void *asker; /* see indexing.h */
};

/* The messages that may be handed out now. It takes nothing. The caller frees `seqs`. */
enum finding order_select(struct partition_state *self, struct group *group,
                          struct order_request request, struct selection *selection);

/* After the journal has recorded that a selected message with this key is handed out. */
void order_note_taken(struct partition_state *self, struct group *group, uint64_t seq,
                      struct slice key);
/* Asks for a step when a take that has found nothing might find something. */
void order_wake_when_ready(struct partition_state *self, const struct group *group);

/* After the step's requests and transfers: scans ahead of the next take, and gives memory back. */
void order_step(struct partition_state *self, struct group *group);
