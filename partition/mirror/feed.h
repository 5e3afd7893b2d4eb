/* What a source sends to a mirror: stretches of its two logs. Both are read only where they have
 * committed, so any owner gives the same to any mirror, in any order and as often as it is asked.
 *
 * Each of these fills in its kind of feed and concludes the task, fails it, or leaves it waiting.
 */
#pragma once

#include "partition/task.h"

void feed_messages(struct partition_state *self, struct task *task, const struct mirror *mirror,
                   Wire__Feed *feed);
/* It fails with DAMAGED if the journal has no intact copy of an entry. */
void feed_changes(struct partition_state *self, struct task *task, const struct mirror *mirror,
                  Wire__Feed *feed);

/* For a request, at either site, that the copy has moved on from or has yet to reach. */
static inline void feed_fail_outdated(struct partition_state *self, struct task *task)
{
    task_fail(self, task, WIRE__STATUS__EXISTS, "the copy does not stand where the mirror thinks");
}
/* Sets `birth` to that in the message's id, if the mirror still keeps the message. False while it
 * waits for the read. */
bool feed_read_birth(struct partition_state *self, const struct mirror *mirror, uint64_t seq,
                     uint64_t *birth);
