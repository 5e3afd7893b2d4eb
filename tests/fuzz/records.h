/* A metadata store in memory that answers every request at once. */
#pragma once

#include "base/vector.h"
#include "proto/arena.h"
#include "proto/metadata_request.h"
#include "tests/fuzz/rig.h"

/* All zero is an empty store. */
struct records {
    VECTOR(struct metadata_item) items;
    uint64_t revision;
    struct arena arena;
};

/* The result lasts as long as the store. That of a swap that is done has the records as they were
 * stored, after `tap`, which may be NULL. */
struct metadata_result *records_run(struct records *records, const struct metadata_request *request,
                                    const struct tap *tap);
void records_free(struct records *records);
