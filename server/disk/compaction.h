/* Gives the free pages of a stopped node's store back to the file system.
 *
 * The store is copied without them into a folder beside it, with a witness of its own. Once the
 * copy is on disk and has been checked, the two folders change names in one step. So at any crash
 * `store` is one whole store, and the next to open the data folder deletes the other. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct compaction {
    uint64_t before_bytes; /* the size of the store's file */
    uint64_t after_bytes;
};

/* False, with the cause and the remedy logged, if it failed. */
bool compaction_run(const char *data, struct compaction *result);
