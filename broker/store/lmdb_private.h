/* What the files of the LMDB store share. lmdb_store.c opens a store, and calls lmdb_txn.c, which
 * works in it. Both call lmdb_space.c and lmdb_problem.c, and lmdb_pages.c checks before a write.
 */
#pragma once

#include "broker/store/lmdb_store.h"

#include <lmdb.h>
#include <stdatomic.h>

struct lmdb_store {
    MDB_env *env;
    MDB_dbi database;
    int data_file;
    int witness_file;
    uint64_t page_bytes;
    uint64_t map_bytes;
    bool map_is_limited;
    void *map; /* NULL if its place is not known */

    _Atomic uint64_t reserved_bytes; /* how far the file system has promised room for the file */
    _Atomic uint64_t used_bytes;
    _Atomic uint64_t file_bytes;
    _Atomic size_t last_page;
    _Atomic uint64_t commits_begun; /* since the store was opened */
    _Atomic uint64_t touched_bytes; /* of the map, roughly, since its pages were released */
};

void lmdb_activity_set(enum lmdb_activity now);

/* Both return false, for the caller to pass on. `error` is LMDB's or an errno. */
bool lmdb_problem_error(struct lmdb_problem *problem, const char *action, int error);
__attribute__((format(printf, 2, 3))) bool lmdb_problem_damage(struct lmdb_problem *problem,
                                                               const char *format, ...);

bool lmdb_safe_to_free(const struct lmdb_store *store, MDB_val value);
/* Gives LMDB's error, or 0 if the key may be written or removed. */
int lmdb_check_leaves(const struct lmdb_store *store, MDB_txn *txn, MDB_val key);

/* Brings the witness and the usage up to date with the last commit. Returns an errno, or 0. */
int lmdb_store_committed(struct lmdb_store *store);

/* Commits a new stamp, whatever the old one says. */
bool lmdb_store_restamp(struct lmdb_store *store, struct lmdb_problem *problem);

static inline size_t lmdb_tree_pages(const MDB_stat *tree)
{
    return tree->ms_branch_pages + tree->ms_leaf_pages + tree->ms_overflow_pages;
}
