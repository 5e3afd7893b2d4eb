/* A partition's stats for monitoring. Each step keeps them current, so reading them needs no step
 * and wakes nothing. */
#pragma once

#include "journal/state.h"
#include "proto/stats.pb-c.h"

/* Learns when each group's oldest message was enqueued, by at most one read a second for a group.
 */
void stats_step(struct partition_state *self);

void stats_of_group(const struct partition_state *self, uint32_t group_id, struct instant now,
                    Wire__GroupStats *stats);
