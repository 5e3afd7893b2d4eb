/* Choosing, among the messages of a group's index, those that a take gets. It takes nothing.
 *
 * The ready keys' queues are merged by seq_id. With tenant settings they are merged within each
 * tenant, and the tenants by seq_id or in turn, each as far as its limits allow. */
#pragma once

#include "journal/state.h"

struct selection {
    struct bitmap seqs;
    size_t weight;
    uint64_t turn; /* of the last tenant that it served */
    bool more;     /* it stopped at a limit */
};

struct picking {
    size_t max_count;
    bool leasing;
    bool key_by_key; /* the keys are not merged: each gives all that it has */

    bool keyless_blocked; /* the messages without a key turned out to be held up */
    /* Those whose turn came, and whose next message is only in the pages. Each is counted as one.
     */
    VECTOR(struct key_queue *) hungry_keys;
    VECTOR(struct tenant *) hungry_tenants;
};

/* It replaces the selection. The hungry stay valid until the index is next refreshed. */
void picking_select(struct partition_state *self, struct group *group, struct picking *picking,
                    struct selection *selection);
void picking_free(struct picking *picking);

static inline size_t picking_hungry(const struct picking *picking)
{
    return picking->hungry_keys.count + picking->hungry_tenants.count;
}
