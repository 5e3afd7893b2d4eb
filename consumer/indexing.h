/* Keeping a group's index sound and within its memory, while scans and loads add to it.
 *
 * A spill takes away what anybody has had read into the index, so they would undo each other's work
 * for ever. `asker` therefore says who is asking. The group's taker comes first, then any other
 * selection, then a transfer, and then the rest, which give NULL. */
#pragma once

#include "consumer/scan.h"

/* Reads until the index knows, of every key in it, what holds it up. */
enum finding indexing_catch_up(struct partition_state *self, struct group *group,
                               const void *asker);
/* Brings a few messages into the index, and catches up. They stay for the rest of the step. */
enum finding indexing_load(struct partition_state *self, struct group *group,
                           const struct bitmap *seqs);

bool indexing_has_delays_to_learn(const struct partition_state *self, const struct group *group);
/* Scans until every message with a delay of its own has been met. */
enum finding indexing_learn_delays(struct partition_state *self, struct group *group);
/* Reads up to `last`, so that every tenant with a ready message is in memory. If the tenants alone
 * take half of the memory it stops short, and those beyond wait for the older ones. */
enum finding indexing_learn_tenants(struct partition_state *self, struct group *group,
                                    uint64_t last, const void *asker);

bool indexing_may_spill(const struct group *group, const void *asker);
/* Spills, once the loads that are under way have ended. */
enum finding indexing_make_room(struct partition_state *self, struct group *group,
                                const void *asker);

bool indexing_has_too_many_deliveries(const struct partition_state *self,
                                      const struct group *group);
/* Spills if the deliveries in memory have used up the allowance. False if that has to wait. */
bool indexing_relieve(struct partition_state *self, struct group *group);

/* Forgets the index and its pages, so that the scan begins again. */
void indexing_reset(struct partition_state *self, struct group *group);
