/* A partition's stats for monitoring. Each step keeps them current, so reading them needs no step
 * and wakes nothing. */
#pragma once

#include "journal/state.h"
#include "proto/stats.pb-c.h"

/* Learns when each group's oldest message was enqueued, by at most one read a second for a group.
 */
void stats_step(struct partition_state *self);

/* What it points to is in the arena. */
void stats_of_group(const struct partition_state *self, uint32_t group_id, struct instant now,
                    struct arena *arena, Wire__GroupStats *stats);

/* The messages whose own delay, or whose nack's, has not ended, of those that the scan has met. */
uint64_t stats_count_delayed(const struct partition_state *self, const struct group *group,
                             uint64_t steady_ms);

/* What holds the partition's work back, as a set of Hold. */
uint32_t stats_holds(const struct partition_state *self, uint64_t steady_ms);

/* The mirror_status of each of its mirrors, and of itself as a copy, as a set. */
uint32_t stats_mirror_statuses(const struct partition_state *self, struct instant now);

/* These lie in `arena`. The second is NULL unless the queue is a copy, or has been one. */
Wire__MirrorState **stats_mirrors(const struct partition_state *self, struct instant now,
                                  struct arena *arena, size_t *count);
Wire__CopyState *stats_copy(const struct partition_state *self, struct instant now,
                            struct arena *arena);
