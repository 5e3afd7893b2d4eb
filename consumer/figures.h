/* A partition's figures for monitoring. Steps keep them current, so that reading them needs no
 * step and wakes nothing: coordinator_figures(). */
#ifndef SHARDQ_CONSUMER_FIGURES_H
#define SHARDQ_CONSUMER_FIGURES_H

#include "consumer/state.h"

/* Counts a change that this owner has made, as against one that it replays. */
void figures_count(struct coordinator *self, const Journal__Change *change,
                   const struct ranges *seqs);

/* Learns when each group's oldest message was enqueued: at most one read a second for a group. */
void figures_step(struct coordinator *self);

#endif
