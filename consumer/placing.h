/* Keeps every key and tenant of a group's index in the heap that says what it waits for. */
#pragma once

#include "journal/state.h"

/* The name under which the index knows a message: in an unordered queue, its own seq_id. */
static inline struct slice placing_key_name(const struct partition_state *self, struct slice key,
                                            const uint64_t *seq)
{
    return self->settings->unordered ? (struct slice){(const uint8_t *)seq, sizeof(*seq)} : key;
}

static inline bool placing_is_leaving(const struct partition_state *self, const struct group *group,
                                      uint64_t seq)
{
    return seq <= self->expiry.seq ||
           (self->transfer.seqs.count && bitmap_has(state_in_transfer(self, group), seq));
}

/* What keeps a message of the index from going out, its key aside: KEY_READY if nothing. */
static inline enum key_state placing_obstacle(const struct partition_state *self,
                                              const struct group *group,
                                              const struct indexed_message *waiting,
                                              uint64_t *due_ms)
{
    const struct delivery *delivery = group_delivery(group, waiting->seq);
    uint32_t max_deliveries = self->settings->max_deliveries;
    *due_ms = delivery ? delivery->timer.key : waiting->due_ms;
    if (delivery && delivery->leased)
        return KEY_LEASED;
    if (delivery && ((max_deliveries && delivery->count >= max_deliveries) ||
                     (group->rejected.count && bitmap_has(&group->rejected, waiting->seq))))
        return KEY_SPENT;
    if (placing_is_leaving(self, group, waiting->seq))
        return KEY_LEAVING;
    return *due_ms > self->now.steady_ms ? KEY_DELAYED : KEY_READY;
}

void placing_place_key(struct partition_state *self, struct group *group, struct key_queue *key);
/* Afterwards the top of each heap is right. Deeper down there may be keys whose oldest message is
 * done or has expired, and the second call finds those too. */
void placing_refresh(struct partition_state *self, struct group *group);
void placing_refresh_all(struct partition_state *self, struct group *group);

/* How many more of the tenant's messages may be leased. */
size_t placing_lease_allowance(const struct partition_state *self, const struct group *group,
                               struct tenant *tenant);
/* The tenant's first place in the order of turns after `turn`. */
uint64_t placing_next_turn(const struct tenant *tenant, uint64_t turn);

/* The seq_id of the tenant's oldest ready message, in memory or not; or BITMAP_END. */
static inline uint64_t placing_oldest_of(const struct tenant *tenant)
{
    uint64_t next = line_next(tenant->line);
    return lesser(tenant->ready.count ? heap_top(&tenant->ready)->key : BITMAP_END,
                  next ? next : BITMAP_END);
}
