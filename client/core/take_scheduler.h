/* A take, over one partition or many.
 *
 * Only one Take is in flight at a time, so the call never gets more than it asked for. With one
 * partition the Take itself waits. With several, each is asked with an Await, which takes nothing,
 * and those that have messages are served in turn, starting after the one served last. */
#pragma once

#include "client/core/call.h"

/* Returns true once the call has all that it will get. */
bool take_scheduler_step(struct client_call *call);
