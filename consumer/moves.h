/* Moving messages to another partition exactly once: to the dead-letter queue, or back from it.
 *
 * A move is journalled under a number before it is sent, and is sent until the target has it. The
 * target ignores a number that it has seen, and only then is the source done with the messages. */
#ifndef SHARDQ_CONSUMER_MOVES_H
#define SHARDQ_CONSUMER_MOVES_H

#include "consumer/state.h"

/* Begins the next move if there is none, and sends the one that there is. */
void moves_step(struct coordinator *self);

/* Ends the move: with its messages at the target, or left here. */
void moves_end(struct coordinator *self, bool arrived);

void moves_clear(struct move *move);

/* Whether a message is a dead letter whose queue and group still exist. */
bool moves_can_return(const struct coordinator *self, const struct stored_message *message);

bool moves_lack_their_queue(const struct coordinator *self);
bool moves_will_free_a_key(const struct coordinator *self, const struct group *group);

#endif
