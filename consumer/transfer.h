/* Moving messages to another partition exactly once: to the dead-letter queue, or back from it.
 *
 * The two partitions may have different owners, and either may die at any moment. So the source
 * first journals the transfer, with its messages and the next number, and sends nothing until that
 * has committed. It then sends the same transfer until the target answers that it has committed
 * it. The target stores the number with the messages, and ignores a number that it has seen
 * (sequencer/producers.h). Only after that answer does the source journal that the group is done
 * with the messages.
 *
 * A new owner of the source finds the transfer in the journal, and sends it again. Meanwhile the
 * messages are neither delivered nor trimmed. A partition has one transfer under way at a time, so
 * its numbers arrive in order, and the target needs to remember only the last. */
#pragma once

#include "journal/state.h"

/* Begins the next transfer if there is none, and sends the one that there is. */
void transfer_step(struct partition_state *self);

/* Records how far the target's log reached when it had the messages. This comes before the change
 * that gives them up here, so that a mirror can keep its two copies in that order too. */
void transfer_note_arrival(struct partition_state *self, uint64_t target_tail);
/* Ends the transfer. Its messages have `arrived` at the target, or else they stay here. */
void transfer_end(struct partition_state *self, bool arrived);
