/* Keeping dead letters from multiplying when queues send them to each other in a circle.
 *
 * Every group of a queue fails a message by itself, so a message that came back for all of them
 * would be more messages each time round. A dead letter therefore remembers, for each queue that it
 * has left, which group failed it there: the last in its origin, and those before in its path. When
 * it comes back to one of them, only that group sees it. */
#pragma once

#include "journal/state.h"

/* The group of `queue` that the message returns to, or 0 if it is new to all of them. */
uint32_t dead_letter_group_in(const struct stored_message *message, const Wire__Queue *queue);

/* The path of a message that is leaving `queue`, written into `room`. */
struct slice dead_letter_path_from(const struct stored_message *message, const Wire__Queue *queue,
                                   uint8_t room[PATH_MOST_STEPS * PATH_STEP_BYTES]);
