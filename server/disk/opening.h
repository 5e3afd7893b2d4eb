/* Opens the store when a node starts, and decides what to do if it is missing or damaged.
 *
 * A cluster's node acts on damage only once two processes have seen it. It then serves from the
 * store if that is still safe, and otherwise sets it aside and makes a new one under a new id,
 * which its peers refill. A standalone node has the only copy: it sets nothing aside, serves what
 * it still can, and otherwise says what is wrong. */
#pragma once

#include "broker/store/lmdb_store.h"
#include "server/disk/folder.h"
#include "server/restart.h"

struct opened_store {
    struct lmdb_store *store; /* NULL if the node cannot start; the log says why */
    uint64_t store_id;
    bool is_new;
    bool suspected; /* the process before this one met damage in this store, or crashed in it */
    bool damaged;   /* an examination confirmed that, but the store opened */
};

/* False, with the cause logged, if another version of LMDB wrote any of the folder's files. It
 * changes nothing, so call it before anything else opens them. */
bool opening_check_formats(const struct folder *folder);

/* Call it before any thread starts. It also decides what later crashes in the store lead to. */
struct opened_store opening_get_store(const struct folder *folder, enum restart_cause cause);

/* Logs a problem that the store has, and what is to be done about it. */
void opening_log_problem(const struct folder *folder, const struct lmdb_problem *problem);
void opening_warn_if_unwitnessed(const struct folder *folder, const struct lmdb_store *store);
