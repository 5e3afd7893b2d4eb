/* The stores that a cluster's node has set aside. Each may hold the last copy of something, so each
 * keeps a name of its own until the cluster is whole without it: `store.damaged`, then
 * `store.damaged.2`, and so on. A function that returns false has logged the cause. */
#ifndef SHARDQ_SERVER_SET_ASIDE_H
#define SHARDQ_SERVER_SET_ASIDE_H

#include "server/folder.h"

/* Renames the folder's store, which may be open. `adjective` says what is wrong with it. */
bool set_aside_store(const struct folder *folder, const char *adjective);

uint32_t set_aside_count(const struct folder *folder);

/* Deletes them all, which can take long. It may run on any thread, but not beside
 * set_aside_store(). */
bool set_aside_delete_all(const struct folder *folder);

#endif
