/* Which partitions a call goes to, and what their answers add up to. */
#pragma once

#include "client/core/call.h"

/* Chooses the partitions of a call whose queue is known, and makes a subcall for each. It starts
 * them unless the call is a take. If it makes none, the call has its failure. */
void fanout_start(struct client_call *call);
/* Returns true once every subcall has ended, and the call has their answers. */
bool fanout_step(struct client_call *call);
