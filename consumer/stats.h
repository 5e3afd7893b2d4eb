/* A partition's stats for monitoring. Steps keep them current, so that reading them needs no
 * step and wakes nothing: coordinator_stats(). */
#ifndef SHARDQ_CONSUMER_STATS_H
#define SHARDQ_CONSUMER_STATS_H

#include "consumer/state.h"
#include "proto/stats.pb-c.h"

/* Counts a change that this owner has made, as against one that it replays. */
void stats_count(struct coordinator *self, const Journal__Change *change,
                 const struct ranges *seqs);

/* Learns when each group's oldest message was enqueued: at most one read a second for a group. */
void stats_step(struct coordinator *self);

#endif
