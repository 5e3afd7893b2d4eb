/* Watches what nodes write to the metadata store and ask of brokers: to trace it, to count the
 * paths that a run reaches, and to check that terms and rings never go back. */
#pragma once

#include "broker/broker.h"
#include "proto/metadata_request.h"
#include "tests/sim/world.h"

void observer_create(struct world *world);
void observer_destroy(struct world *world);

/* `old` is the value that it replaces, if any. */
void observer_metadata_written(struct world *world, int host, const struct metadata_item *item,
                               struct slice old);
void observer_job_begins(struct world *world, int host, const struct broker_job *job);
void observer_job_ran(struct world *world, int host, const struct broker_job *job);

/* The format that the cluster's record names. A node may not have heard of it yet. */
uint32_t observer_format(const struct world *world);
/* Whether the newest ring is yet to settle. */
bool observer_ring_changing(const struct world *world);
