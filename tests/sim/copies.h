/* Which stores hold which messages. Bodies are found in the stored bytes themselves, so these
 * checks take no node's word for what is durable. */
#pragma once

#include "tests/sim/model.h"

void copies_create(struct world *world);
void copies_destroy(struct world *world);

/* A value has entered the host's store (1) or left it (-1). */
void copies_count(struct world *world, int host, struct slice value, int change);
void copies_forget_store(struct world *world, int host);

/* A message that a client has heard of was on a quorum of stores. */
void copies_check_quorum(struct world *world, const struct message *message);
/* Between transactions: what some group still needs is on some store. */
void copies_check_none_lost(struct world *world);

/* A message that some group needs and that is short of replicas, or NULL. */
const struct message *copies_find_short(const struct world *world);
/* A message that is on the host's store, or NULL. */
const struct message *copies_find_on(const struct world *world, int host);
