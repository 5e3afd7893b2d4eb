/* The metadata store, in memory and as unkind as its contract allows: results come in any order, a
 * swap with no answer may be applied at once, late or never, and the watch loses and repeats. */
#pragma once

#include "proto/metadata_request.h"
#include "tests/sim/world.h"

void metadata_store_create(struct world *world);
void metadata_store_destroy(struct world *world);

/* Only borrows the request. */
void metadata_store_submit(struct world *world, int host, const struct metadata_request *request);

/* For that long, the host's requests get no answer and its watch is silent. */
void metadata_store_cut_off(struct world *world, int host, uint64_t duration_us);
