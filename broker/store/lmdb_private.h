/* What the files of the LMDB store share.
 *
 *   lmdb_store.c       opens a store
 *   lmdb_txn.c         transactions, which see the tree through the overlay, and commit to either
 *   lmdb_tree.c        finding and writing items in LMDB's own tree
 *   lmdb_page_cache.c  having the kernel read large values ahead, or drop them
 *   lmdb_pages.c       checks on LMDB's pages
 *   lmdb_space.c       the store's use of the disk and of memory
 *   lmdb_problem.c     wording what went wrong
 */
#pragma once

#include "broker/store/lmdb_store.h"
#include "broker/store/lmdb_witness.h"
#include "broker/store/wal.h"

#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>

struct lmdb_store {
    MDB_env *env;
    MDB_dbi database;
    int folder;
    int data_file;
    int witness_file;
    uint64_t page_bytes;
    uint64_t map_bytes;
    bool map_is_limited;
    bool was_unwitnessed;
    void *map; /* NULL if its place is not known */

    /* Only the writing thread uses these. */
    struct lmdb_witness witness;
    struct wal wal;
    uint64_t withheld_bytes; /* freed by LMDB's last commit, so the next cannot reuse them yet */
    bool may_prepare_wal; /* LMDB has had a commit since the last attempt, or since the opening */

    _Atomic bool wal_allowed;
    pthread_mutex_t overlay_lock;
    struct overlay overlay; /* what the write-ahead file holds */
    uint64_t overlay_base;
    _Atomic uint64_t unfolded_bytes; /* the room that the overlay may take in the tree */

    _Atomic uint64_t reserved_bytes; /* how far the file system has promised room for the file */
    _Atomic uint64_t used_bytes;
    _Atomic uint64_t file_bytes;
    _Atomic size_t last_page;
    _Atomic uint64_t commits_begun; /* since the store was opened */
    _Atomic uint64_t touched_bytes; /* of the map, roughly, since its pages were released */
    _Atomic uint32_t wary_calls;    /* see lmdb_page_cache.c */
};

void lmdb_activity_set(enum lmdb_activity now);

/* Both return false, for the caller to pass on. `error` is LMDB's or an errno. */
bool lmdb_problem_error(struct lmdb_problem *problem, const char *action, int error);
__attribute__((format(printf, 2, 3))) bool lmdb_problem_damage(struct lmdb_problem *problem,
                                                               const char *format, ...);

bool lmdb_safe_to_free(const struct lmdb_store *store, struct slice value);
/* Gives LMDB's error, or 0 if the key may be written or removed. */
int lmdb_check_leaves(const struct lmdb_store *store, MDB_txn *txn, MDB_val key);

/* The first brings the witness and the usage up to date with LMDB's last commit, and the second
 * only the witness, with the write-ahead file's. Both return an errno, or 0. */
int lmdb_store_committed(struct lmdb_store *store);
int lmdb_store_write_witness(struct lmdb_store *store);

/* Makes this the overlay of every transaction that begins from now on. */
void lmdb_store_publish(struct lmdb_store *store, const struct overlay *overlay);

/* Each of these gives LMDB's error, or 0. None sees the overlay or the stamp. */
/* Moves to the first item at or after `wanted`, and then `places` further. With `unless_exact` it
 * stays where it is if that item has the very key. */
int lmdb_tree_seek(MDB_cursor *cursor, struct slice wanted, int places, bool unless_exact,
                   struct store_item *item);
int lmdb_tree_step(MDB_cursor *cursor, MDB_cursor_op op, struct store_item *item);
int lmdb_tree_get(const struct lmdb_txn *txn, struct slice key, struct slice *value);
/* Whether the key may be written or removed without spreading damage. A write checks that too. */
int lmdb_tree_check(const struct lmdb_txn *txn, struct slice key);
int lmdb_tree_write(const struct lmdb_txn *txn, struct overlay_write write);

/* Has the kernel read the first `bytes_each` of the large values from `first` on, without waiting.
 * It stops after `last`, unless that is empty, or once that comes to `most_bytes`. */
void lmdb_read_values_ahead(struct store_txn *items, struct slice first, struct slice last,
                            size_t bytes_each, size_t most_bytes);
/* The same for the first page of the item, which a writer is about to touch, and of those after it.
 */
void lmdb_read_headers_ahead(struct lmdb_txn *txn, struct store_item item);

/* Has the kernel drop the large values from `first` to `last` from its cache. */
void lmdb_evict_values(struct store_txn *items, struct slice first, struct slice last);
/* Comes before a key is removed from the tree. If the store has lately had to read from its disk,
 * it adds the value's pages to the transaction's `removed`. */
void lmdb_note_removal(struct lmdb_txn *txn, struct slice key);
/* Has the kernel drop those pages, once the transaction has committed. */
void lmdb_evict_removed(const struct lmdb_txn *txn);

/* The key under which every commit writes its own id. */
struct slice lmdb_stamp_key(void);

/* Commits a new stamp, whatever the old one says, with as much of the overlay as can be folded. */
bool lmdb_store_restamp(struct lmdb_store *store, struct lmdb_problem *problem);

static inline size_t lmdb_tree_pages(const MDB_stat *tree)
{
    return tree->ms_branch_pages + tree->ms_leaf_pages + tree->ms_overflow_pages;
}
