/* Reads the whole store in the background, to find damage before a reader needs the bytes: at once
 * and quickly after an unclean stop, and then slowly in every interval. */
#pragma once

#include "broker/store/lmdb_store.h"

struct scrubber;

struct scrub_findings {
    bool verifying; /* the first pass, if one was asked for, has not ended */
    uint32_t damaged_blocks;
    uint32_t sound_passes;
    uint32_t failed_passes;      /* those that could not get through the store */
    struct lmdb_problem problem; /* of the last that failed */
};

/* The eventfd `wake` is written whenever the findings change. */
struct scrubber *scrubber_start(struct lmdb_store *store, bool verify, uint64_t interval_ms,
                                bool standalone, int wake);
void scrubber_stop(struct scrubber *scrubber);

struct scrub_findings scrubber_findings(struct scrubber *scrubber);

/* One pass on the calling thread, at full speed, that checks only the store's structure. */
bool scrub_structure(struct lmdb_store *store, struct lmdb_problem *problem);
