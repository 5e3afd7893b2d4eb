/* The source's side of a mirror: how one begins, what is kept for it, when it breaks, and the
 * handover to its copy. feed.h has what it is sent. The source never waits for a mirror. */
#pragma once

#include "partition/task.h"

/* Once in each step, after the requests. */
void source_step(struct partition_state *self);
