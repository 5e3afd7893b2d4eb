/* Moving messages to another partition exactly once: to the dead-letter queue, or back from it.
 *
 * A move is journalled under a number before it is sent, and is sent until the target has it. The
 * target ignores a number that it has seen, and only then is the source done with the messages. */
#ifndef SHARDQ_CONSUMER_TRANSFER_H
#define SHARDQ_CONSUMER_TRANSFER_H

#include "journal/state.h"

/* Begins the next move if there is none, and sends the one that there is. */
void transfer_step(struct partition_state *self);

/* Ends the move: with its messages at the target, or left here. */
void transfer_end(struct partition_state *self, bool arrived);

void transfer_clear(struct transfer *transfer);

/* Whether a message is a dead letter whose queue and group still exist. */
bool transfer_can_return(const struct partition_state *self, const struct stored_message *message);

bool transfer_lacks_its_queue(const struct partition_state *self);
bool transfer_will_free_a_key(const struct partition_state *self, const struct group *group);

#endif
