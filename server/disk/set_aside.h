/* The stores that a cluster's node has set aside. Each may hold the last copy of something, so each
 * keeps a name of its own until the cluster is whole without it: `store.damaged`, then
 * `store.damaged.2`, and so on. A function that returns false has logged the cause. */
#pragma once

#include "server/disk/folder.h"

/* Renames the subfolder `store`, which may be open. `adjective` says what is wrong with it. */
bool set_aside_store(const struct folder *folder, const char *store, const char *adjective);
/* Sets aside what a compaction left, for a node that has no store. It may be the only copy. */
bool set_aside_compaction(const struct folder *folder);

uint32_t set_aside_count(const struct folder *folder);

/* Deletes them all, or with `keep` marks them to be kept for good. One that has that mark stays.
 * Deleting can take long, so it may run on any thread, but not beside set_aside_store(). */
bool set_aside_release_all(const struct folder *folder, bool keep);
