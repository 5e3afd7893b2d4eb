#pragma once

#include "tests/sim/world.h"

/* The world whose nodes this process runs from now on. */
void checks_watch(struct world *world);
