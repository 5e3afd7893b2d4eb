/* Writing a group's index and deliveries to pages, which empties its memory.
 *
 * After a spill, every message that the scan has passed is **listed**: in an ordered queue the
 * pages have it in its key's line, and in its key's leases if it is leased. So a key that comes
 * back into memory can always learn what is in front of a message, and order never rests on the
 * rest.
 *
 * The rest sees to it that whatever may be delivered is found. A listed message is either
 * **woken**, and is read again when a take wants more, or **parked**. Each that is parked has a way
 * back:
 *
 *   it is                           and is woken by
 *   leased                          the end of the lease, for which it has a timer
 *   delayed                         its timer
 *   stuck                           new settings, or a dead-letter queue that can take it
 *   behind another of its key       that key's line, when the key is next in memory
 *   ready, and has a tenant         that tenant's line, when it is the tenant's turn
 *
 * A key is brought into memory by its **anchor**, the message that held the others up. When that is
 * woken it is read anyway. When it is done it becomes a **ghost**: it is kept on disk, and read
 * once more for its key. A tenant's **bookmark** does the same, and is read after every spill.
 *
 * All of this is journalled, so a new owner reads no more than was in memory. It can also be learnt
 * again from the messages, so when a page of it is damaged, the index is reset. */
#pragma once

#include "journal/state.h"

/* Only while nothing is urgent, no line is loading, and every key is in its right heap. */
void spill_group(struct partition_state *self, struct group *group);
