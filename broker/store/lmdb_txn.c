/* Transactions on an open store.
 *
 * Every commit writes its own id under a key that the broker never sees: the stamp. A header that
 * has come to point at an older tree, which LMDB would serve without a word, finds another stamp
 * there. Each transaction checks it first.
 *
 * Readers run beside the writer, so a check that a reader makes must hold wherever either thread is
 * descheduled. LMDB's two headers are overwritten in place, and the sizes in struct lmdb_store are
 * brought up to date only after a commit has become visible. */
#include "broker/store/lmdb_private.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    FREE_LIST_DBI = 0,
    FIRST_DATA_PAGE = 2,
    FAULT_BYTES = 64 << 10, /* what the kernel maps around a page that is touched */
    RELEASE_AFTER_BYTES = 16 << 20,
};

/* Longer than any key of the broker's. */
static const uint8_t stamp_bytes[33];
static const struct slice stamp_key = {stamp_bytes, sizeof(stamp_bytes)};

static _Thread_local volatile sig_atomic_t activity;

enum lmdb_activity lmdb_activity(void)
{
    return (enum lmdb_activity)activity;
}

void lmdb_activity_set(enum lmdb_activity now)
{
    activity = (sig_atomic_t)now;
}

static MDB_val value_of(struct slice slice)
{
    return (MDB_val){slice.size, (void *)slice.data};
}

static struct slice slice_of(MDB_val value)
{
    return (struct slice){value.mv_data, value.mv_size};
}

/* Moves the cursor, and passes over the stamp. */
static int step(MDB_cursor *cursor, MDB_cursor_op op, MDB_val *key, MDB_val *value)
{
    int error = mdb_cursor_get(cursor, key, value, op);
    if (!error && slice_equal(slice_of(*key), stamp_key))
        error = mdb_cursor_get(cursor, key, value,
                               op == MDB_PREV || op == MDB_LAST ? MDB_PREV : MDB_NEXT);
    return error;
}

/* Moves to the first item at or after `wanted`, and then `places` further. With `unless_exact` it
 * stays where it is if that item has the very key. */
static int seek(MDB_cursor *cursor, struct slice wanted, int places, bool unless_exact,
                MDB_val *key, MDB_val *value)
{
    *key = value_of(wanted);
    int error = step(cursor, wanted.size ? MDB_SET_RANGE : MDB_FIRST, key, value);
    if (!error && unless_exact && slice_equal(slice_of(*key), wanted))
        return 0;
    if (error == MDB_NOTFOUND && places < 0) {
        error = step(cursor, MDB_LAST, key, value);
        places++;
    }
    for (int i = 0; !error && i < abs(places); i++)
        error = step(cursor, places < 0 ? MDB_PREV : MDB_NEXT, key, value);
    return error;
}

/* A reader can see a commit before the writer has noted how far it grew the file. */
static bool fits_in_file(const struct lmdb_store *store, size_t bytes)
{
    struct stat file;
    return bytes <= store->file_bytes ||
           (!fstat(store->data_file, &file) && bytes <= (uint64_t)file.st_size);
}

static enum store_result find(struct store_txn *items, struct slice wanted, int places,
                              bool unless_exact, struct store_item *item)
{
    struct lmdb_txn *txn = (struct lmdb_txn *)items;
    MDB_cursor *cursor;
    if (mdb_cursor_open(txn->handle, txn->store->database, &cursor))
        return STORE_FAILED;
    MDB_val key;
    MDB_val value;
    int error = seek(cursor, wanted, places, unless_exact, &key, &value);
    mdb_cursor_close(cursor);
    if (error)
        return error == MDB_NOTFOUND ? STORE_NONE : STORE_FAILED;
    /* A damaged length would send the reader beyond the map, into memory that is not the file's. */
    if (!txn->wrote && !fits_in_file(txn->store, value.mv_size))
        return STORE_FAILED;
    if (txn->writes && !lmdb_safe_to_free(txn->store, value))
        return STORE_FAILED;
    txn->touched_bytes += value.mv_size;
    *item = (struct store_item){slice_of(key), slice_of(value)};
    return STORE_OK;
}

static enum store_result find_ceiling(struct store_txn *items, struct slice key,
                                      struct store_item *item)
{
    return find(items, key, 0, false, item);
}

static enum store_result find_floor(struct store_txn *items, struct slice key,
                                    struct store_item *item)
{
    return find(items, key, -1, true, item);
}

static enum store_result find_beside(struct store_txn *items, struct slice key, int places,
                                     struct store_item *item)
{
    return find(items, key, places, false, item);
}

static enum store_result finish_write(struct lmdb_txn *txn, int error)
{
    lmdb_activity_set(LMDB_READING);
    txn->wrote |= !error;
    if (!txn->error)
        txn->error = error;
    return error ? STORE_FAILED : STORE_OK;
}

static enum store_result put_item(struct store_txn *items, struct slice key, struct slice value)
{
    struct lmdb_txn *txn = (struct lmdb_txn *)items;
    INVARIANT(txn->writes);
    MDB_val stored_key = value_of(key);
    MDB_val stored_value = value_of(value);
    lmdb_activity_set(LMDB_WRITING);
    int error = lmdb_check_leaves(txn->store, txn->handle, stored_key);
    if (!error)
        error = mdb_put(txn->handle, txn->store->database, &stored_key, &stored_value, 0);
    return finish_write(txn, error);
}

static enum store_result remove_item(struct store_txn *items, struct slice key)
{
    struct lmdb_txn *txn = (struct lmdb_txn *)items;
    INVARIANT(txn->writes);
    MDB_val stored_key = value_of(key);
    lmdb_activity_set(LMDB_WRITING);
    int error = lmdb_check_leaves(txn->store, txn->handle, stored_key);
    if (!error)
        error = mdb_del(txn->handle, txn->store->database, &stored_key, NULL);
    lmdb_activity_set(LMDB_READING);
    return error == MDB_NOTFOUND ? STORE_NONE : finish_write(txn, error);
}

/* LMDB gives a reader the id of the last commit, and then copies the roots from that commit's
 * header without a lock. The commit after next overwrites the same header, so a reader that is
 * descheduled in between gets a newer tree than its id says, or parts of two. That commit must have
 * begun during the call, so a reader starts again if any did. */
static int begin_reading(struct lmdb_store *store, MDB_txn **handle)
{
    for (;;) {
        uint64_t commits_begun = store->commits_begun;
        int error = mdb_txn_begin(store->env, NULL, MDB_RDONLY, handle);
        /* Unlike a plain load, the addition cannot be ordered before LMDB's reads. */
        if (error || atomic_fetch_add(&store->commits_begun, 0) == commits_begun)
            return error;
        mdb_txn_abort(*handle);
    }
}

static bool begin_unchecked(struct lmdb_txn *txn, struct lmdb_store *store, bool writes,
                            struct lmdb_problem *problem)
{
    *txn = (struct lmdb_txn){
        .items = {find_ceiling, find_floor, find_beside, put_item, remove_item},
        .store = store,
        .writes = writes,
        .touched_bytes = FAULT_BYTES,
    };
    lmdb_activity_set(LMDB_READING);
    int error = writes ? mdb_txn_begin(store->env, NULL, 0, &txn->handle)
                       : begin_reading(store, &txn->handle);
    if (!error)
        return true;
    lmdb_activity_set(LMDB_IDLE);
    return lmdb_problem_error(problem, "beginning a transaction", error);
}

bool lmdb_txn_begin(struct lmdb_txn *txn, struct lmdb_store *store, bool writes,
                    struct lmdb_problem *problem)
{
    if (!begin_unchecked(txn, store, writes, problem))
        return false;
    size_t last_commit = mdb_txn_id(txn->handle) - writes;
    MDB_val key = value_of(stamp_key);
    MDB_val stamp;
    if (!mdb_get(txn->handle, txn->store->database, &key, &stamp) && stamp.mv_size == 8 &&
        load_le(stamp.mv_data, 8) == last_commit)
        return true;
    lmdb_txn_end(txn, problem);
    return lmdb_problem_damage(problem, "the tree in " LMDB_DATA_FILE " is not that of commit %zu",
                               last_commit);
}

/* Ends the transaction, and returns the first error that it met. */
static int stamp_and_commit(struct lmdb_txn *txn)
{
    uint8_t stamp[8];
    store_le(stamp, sizeof(stamp), mdb_txn_id(txn->handle));
    if (txn->error || put_item(&txn->items, stamp_key, (struct slice){stamp, 8}) != STORE_OK) {
        mdb_txn_abort(txn->handle);
        return txn->error;
    }
    lmdb_activity_set(LMDB_WRITING);
    txn->store->commits_begun++;
    return mdb_txn_commit(txn->handle);
}

bool lmdb_store_restamp(struct lmdb_store *store, struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!begin_unchecked(&txn, store, true, problem))
        return false;
    int error = stamp_and_commit(&txn);
    lmdb_activity_set(LMDB_READING);
    return !error || lmdb_problem_error(problem, "a commit", error);
}

bool lmdb_txn_end(struct lmdb_txn *txn, struct lmdb_problem *problem)
{
    int error = 0;
    if (txn->wrote || txn->error)
        error = stamp_and_commit(txn);
    else
        mdb_txn_abort(txn->handle);
    if (txn->wrote && !error)
        error = lmdb_store_committed(txn->store);
    lmdb_activity_set(LMDB_IDLE);
    if (atomic_fetch_add(&txn->store->touched_bytes, txn->touched_bytes) > RELEASE_AFTER_BYTES)
        lmdb_store_release_pages(txn->store);
    return !error || lmdb_problem_error(problem, "a commit", error);
}

/* A record of the free list is a count and that many page numbers. No page is free twice. */
static bool mark_free_pages(MDB_val record, uint8_t *seen, size_t last_page)
{
    size_t count;
    if (record.mv_size < sizeof(count))
        return false;
    memcpy(&count, record.mv_data, sizeof(count));
    if (count >= record.mv_size / sizeof(size_t))
        return false;
    for (size_t i = 1; i <= count; i++) {
        size_t page;
        memcpy(&page, (const uint8_t *)record.mv_data + i * sizeof(page), sizeof(page));
        if (page < FIRST_DATA_PAGE || page > last_page || seen[page / 8] & (1U << page % 8))
            return false;
        seen[page / 8] |= 1U << page % 8;
    }
    return true;
}

/* No page of any open transaction lies beyond this one. LMDB reads the number from a header that a
 * later commit may be overwriting. By then the writer has noted the number for the commit before,
 * which is why that is read second. */
static size_t last_page_in_use(const struct lmdb_store *store)
{
    MDB_envinfo info;
    mdb_env_info(store->env, &info);
    size_t noted = store->last_page;
    return MAX(info.me_last_pgno, noted);
}

bool lmdb_txn_free_list_sound(struct lmdb_txn *txn)
{
    MDB_cursor *cursor;
    if (mdb_cursor_open(txn->handle, FREE_LIST_DBI, &cursor))
        return false;
    size_t last_page = last_page_in_use(txn->store);
    uint8_t *seen = memory_zeroed(last_page / 8 + 1, 1);
    MDB_val key;
    MDB_val record;
    int error = mdb_cursor_get(cursor, &key, &record, MDB_FIRST);
    while (!error && key.mv_size == sizeof(size_t) && mark_free_pages(record, seen, last_page))
        error = mdb_cursor_get(cursor, &key, &record, MDB_NEXT);
    size_t unfree_pages = last_page;
    for (size_t i = 0; i <= last_page / 8; i++)
        unfree_pages -= __builtin_popcount(seen[i]);
    free(seen);
    mdb_cursor_close(cursor);
    MDB_stat tree;
    return error == MDB_NOTFOUND && !mdb_stat(txn->handle, txn->store->database, &tree) &&
           lmdb_tree_pages(&tree) <= unfree_pages;
}
