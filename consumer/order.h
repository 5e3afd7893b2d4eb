/* The rule of delivery: messages with one key go out in seq_id order, and none goes out while
 * another of its key is leased. Messages without a key count as one key.
 *
 * Each group scans the log, only as far as it needs to, into an index with a queue for each key
 * (journal/groups/keys.h). A key is ready if none of its messages is leased and its oldest is not
 * delayed, out of deliveries or on its way to another queue. A take merges the ready keys' queues
 * by seq_id, so it may get several messages of one key, all under the same lease.
 *
 * The index is in memory only, and the leases are durable. So before a new owner chooses anything
 * it scans past the highest message that was ever delivered, and so learns which keys are leased.
 */
#pragma once

#include "journal/state.h"

enum finding {
    FOUND,        /* all that there is, or all that was asked for */
    FIND_WAITING, /* a read has yet to arrive */
    FIND_DAMAGED, /* the message after group->scanned is damaged */
    FIND_ENDED,   /* only from order_read_on() */
};

struct selection {
    struct ranges seqs;
    size_t count;
    size_t weight;
    bool more; /* it stopped at a limit */
};

/* The name under which the index knows a message: in an unordered queue, its own seq_id. */
struct slice order_key_name(const struct partition_state *self, struct slice key,
                            const uint64_t *seq);

/* Puts every key in the heap where it now belongs. */
void order_refresh(struct partition_state *self, struct group *group);

/* Scans past every message that has been delivered, so that the index knows what is held up. */
enum finding order_catch_up(struct partition_state *self, struct group *group);

/* Scans up to `last`, or as far as the index has room or need for. */
enum finding order_scan_to(struct partition_state *self, struct group *group, uint64_t last);

/* Moves `seq` to the group's next message up to `last` and reads it, without indexing it. On
 * FIND_DAMAGED, the damaged one is the message after `seq`. */
enum finding order_read_on(struct partition_state *self, const struct group *group, uint64_t *seq,
                           uint64_t last, struct stored_message *message);

/* The oldest messages that may be handed out now. It takes nothing. The caller frees `seqs`. */
enum finding order_select(struct partition_state *self, struct group *group, size_t max_count,
                          struct selection *selection);

/* What keeps a message from going out, its key aside: KEY_READY if nothing. */
enum key_state order_obstacle(const struct partition_state *self, const struct group *group,
                              const struct indexed_message *waiting, uint64_t *due_ms);
