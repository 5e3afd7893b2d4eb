/* The copy's side of a mirror: taking feeds.
 *
 * A copy takes the cut's messages, then the rest of the cut, and from then on the source's messages
 * and changes. Each of the two comes in its own order. What has come before is ignored, and what
 * leaves a gap is refused, so it does not matter which mirror brings a feed, or how often. A change
 * waits until the messages that it names have committed here. */
#pragma once

#include "partition/task.h"

/* Once in each step, before the requests. */
void copy_step(struct partition_state *self);
