/* The cluster's operator: asks for its status, and for ring changes, one after the other. */
#pragma once

#include "tests/sim/client.h"
#include "tests/sim/machine.h"

void admin_create(struct world *world);
void admin_destroy(struct world *world);

struct client *admin_client(const struct world *world);
/* Runs the world until it is answered. It lasts until the client next awaits a call. */
const Wire__Cluster *admin_status(struct world *world);

/* Asks for the change soon, and may cancel it after that. The cluster may refuse. */
void admin_change(struct world *world, Wire__ChangeCluster__Action action,
                  const struct machine *machine, uint64_t value);
void admin_maybe_cancel(struct world *world);
bool admin_idle(const struct world *world);
/* Whether the machine's removal is yet to be answered, or was accepted and not cancelled. */
bool admin_removing(const struct world *world, const struct machine *machine);
