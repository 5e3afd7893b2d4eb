/* Reads a node's stats as a scrape and a dashboard do, so that both meet every fault. */
#pragma once

#include "tests/sim/machine.h"

/* Call it before each step of the node. It looks only now and then. */
void monitor_look(struct machine *machine, struct instant now);
