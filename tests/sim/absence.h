/* Clients that go away: some are killed with calls in flight, and some sleep until their sessions
 * have expired. */
#pragma once

#include "tests/sim/world.h"

/* Just before the faults begin. */
void absence_plan(struct world *world);
/* Once the clients are gone. A session that nobody closed keeps the messages of its last answers
 * until it expires, so this lets that time pass. */
void absence_outlast_sessions(struct world *world);
