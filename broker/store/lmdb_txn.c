/* Transactions on an open store.
 *
 * A transaction sees LMDB's tree through a copy of the overlay, and begins by writing to that copy.
 * If it stays small, its writes are committed to the write-ahead file. Otherwise it folds the whole
 * overlay into the tree and goes on there, so bulk is written only once, and every commit of LMDB's
 * has all that came before it.
 *
 * Each of LMDB's commits writes its own id under a key that the broker never sees: the stamp. A
 * header that has come to point at an older tree, which LMDB would serve without a word, finds
 * another stamp there. Each transaction checks it first.
 *
 * Readers run beside the writer, so a check that a reader makes must hold wherever either thread is
 * descheduled. LMDB's two headers are overwritten in place, and the sizes in struct lmdb_store are
 * brought up to date only after a commit has become visible. */
#include "broker/store/lmdb_private.h"

#include "base/invariant.h"

#include <errno.h>
#include <sys/stat.h>

enum {
    FAULT_BYTES = 64 << 10, /* what the kernel maps around a page that is touched */
    RELEASE_AFTER_BYTES = 16 << 20,

    SMALL_COMMIT_BYTES = 48 << 10,
    MOST_FREED_BYTES =
        16 << 20, /* the pages that the overlay frees are not reused until its fold */
    WORTH_A_COMMIT_BYTES = 256 << 10,
};

/* ---- Reading */

/* A reader can see a commit before the writer has noted how far it grew the file. */
static bool fits_in_file(const struct lmdb_store *store, size_t bytes)
{
    struct stat file;
    return bytes <= store->file_bytes ||
           (!fstat(store->data_file, &file) && bytes <= (uint64_t)file.st_size);
}

static enum store_result result_of(int error)
{
    return !error ? STORE_OK : error == MDB_NOTFOUND ? STORE_NONE : STORE_FAILED;
}

static enum store_result check_found(struct lmdb_txn *txn, int error, const struct store_item *item)
{
    if (error)
        return result_of(error);
    /* A damaged length would send the reader beyond the map, into memory that is not the file's. */
    if (!txn->direct && !fits_in_file(txn->store, item->value.size))
        return STORE_FAILED;
    if (txn->writes)
        lmdb_read_headers_ahead(txn, *item);
    if (txn->writes && !lmdb_safe_to_free(txn->store, item->value))
        return STORE_FAILED;
    txn->touched_bytes += item->value.size;
    return STORE_OK;
}

/* Walks the overlay and the tree together from `wanted`, upwards with a `direction` of 1 and
 * downwards with -1, to the first key that the overlay has not removed. */
static enum store_result find_nearest(struct lmdb_txn *txn, struct slice wanted, int direction,
                                      bool key_only, struct store_item *item)
{
    const struct overlay *overlay = &txn->overlay;
    size_t index = overlay_search(overlay, wanted);
    bool exact = index < overlay->count && slice_equal(overlay_at(overlay, index).key, wanted);
    index -= direction < 0 && !exact; /* below 0 it wraps round, and is past the end too */

    MDB_cursor *cursor;
    if (mdb_cursor_open(txn->handle, txn->store->database, &cursor))
        return STORE_FAILED;
    int error = lmdb_tree_seek(cursor, wanted, MIN(direction, 0), true, item);
    for (; index < overlay->count && (!error || error == MDB_NOTFOUND); index += direction) {
        struct overlay_write write = overlay_at(overlay, index);
        int order = error ? -1 : direction * key_compare(write.key, item->key);
        if (order > 0)
            break;
        if (!write.removes) {
            mdb_cursor_close(cursor);
            *item = (struct store_item){write.key, write.value};
            return STORE_OK;
        }
        if (order == 0)
            error = lmdb_tree_step(cursor, direction > 0 ? MDB_NEXT : MDB_PREV, item);
    }
    mdb_cursor_close(cursor);
    return key_only ? result_of(error) : check_found(txn, error, item);
}

static enum store_result find_ceiling(struct store_txn *items, struct slice key,
                                      struct store_item *item)
{
    return find_nearest((struct lmdb_txn *)items, key, 1, false, item);
}

static enum store_result find_ceiling_key(struct store_txn *items, struct slice key,
                                          struct store_item *item)
{
    return find_nearest((struct lmdb_txn *)items, key, 1, true, item);
}

static enum store_result find_floor(struct store_txn *items, struct slice key,
                                    struct store_item *item)
{
    return find_nearest((struct lmdb_txn *)items, key, -1, false, item);
}

static enum store_result find_beside(struct store_txn *items, struct slice key, int places,
                                     struct store_item *item)
{
    struct lmdb_txn *txn = (struct lmdb_txn *)items;
    INVARIANT(!txn->overlay.count);
    MDB_cursor *cursor;
    if (mdb_cursor_open(txn->handle, txn->store->database, &cursor))
        return STORE_FAILED;
    int error = lmdb_tree_seek(cursor, key, places, false, item);
    mdb_cursor_close(cursor);
    return check_found(txn, error, item);
}

/* ---- Writing */

static int write_to_tree(struct lmdb_txn *txn, struct overlay_write write)
{
    if (write.removes)
        lmdb_note_removal(txn, write.key);
    return lmdb_tree_write(txn, write);
}

/* The overlay's memory stays until the transaction ends, as its caller may have an item there. */
static void fold(struct lmdb_txn *txn)
{
    for (size_t i = 0; i < txn->overlay.count && !txn->error; i++) {
        struct overlay_write write = overlay_at(&txn->overlay, i);
        int error = write_to_tree(txn, write);
        if (error != MDB_NOTFOUND && !(error == MDB_CORRUPTED && txn->accepts_loss))
            txn->error = error;
    }
    txn->overlay.count = 0;
    txn->direct = txn->wrote = true;
}

static size_t uncommitted_bytes(const struct lmdb_txn *txn)
{
    return txn->overlay.size - txn->committed_bytes;
}

static enum store_result write_item(struct lmdb_txn *txn, struct overlay_write write)
{
    INVARIANT(txn->writes);
    txn->wrote = true;
    /* A write that the tree would refuse at the fold must not be acknowledged before it. */
    if (!txn->direct && txn->store->wal.file >= 0 &&
        uncommitted_bytes(txn) + write.value.size <= SMALL_COMMIT_BYTES &&
        txn->overlay.freed_bytes <= MOST_FREED_BYTES && !lmdb_tree_check(txn, write.key) &&
        overlay_add(&txn->overlay, write))
        return STORE_OK;
    if (!txn->direct)
        fold(txn);
    int error = txn->error ? txn->error : write_to_tree(txn, write);
    if (error == MDB_NOTFOUND)
        return STORE_NONE;
    txn->error = error;
    return txn->error ? STORE_FAILED : STORE_OK;
}

static enum store_result put_item(struct store_txn *items, struct slice key, struct slice value)
{
    return write_item((struct lmdb_txn *)items, (struct overlay_write){key, value, false});
}

static enum store_result remove_item(struct store_txn *items, struct slice key)
{
    struct lmdb_txn *txn = (struct lmdb_txn *)items;
    struct store_item item;
    enum store_result found = find_nearest(txn, key, 1, false, &item);
    if (found != STORE_OK || !slice_equal(item.key, key))
        return found == STORE_FAILED ? STORE_FAILED : STORE_NONE;
    txn->overlay.freed_bytes += item.value.size;
    return write_item(txn, (struct overlay_write){.key = key, .removes = true});
}

/* ---- Beginning */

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

/* The write-ahead file is used only on a base that this process has committed. So what an earlier
 * process left in it is folded first, and no two runs of commits ever share a base. */
static bool prepare_wal(struct lmdb_store *store)
{
    if (store->wal.file >= 0 || !store->wal_allowed || !store->may_prepare_wal)
        return true;
    store->may_prepare_wal = false;
    return wal_prepare(&store->wal, store->folder);
}

/* The overlay is taken before the tree. If the tree is then of a later commit than the overlay's
 * base, it has all of the overlay. */
static bool begin_unchecked(struct lmdb_txn *txn, struct lmdb_store *store, bool writes,
                            struct lmdb_problem *problem)
{
    *txn = (struct lmdb_txn){
        .items = {.ceiling = find_ceiling,
                  .floor = find_floor,
                  .ceiling_key = find_ceiling_key,
                  .beside = find_beside,
                  .read_ahead = lmdb_read_values_ahead,
                  .evict = lmdb_evict_values,
                  .put = put_item,
                  .remove = remove_item},
        .store = store,
        .writes = writes,
        .touched_bytes = FAULT_BYTES,
    };
    if (writes && !prepare_wal(store))
        return lmdb_problem_error(problem, "making " WAL_FILE, errno);
    pthread_mutex_lock(&store->overlay_lock);
    overlay_copy(&txn->overlay, &store->overlay);
    txn->overlay_base = store->overlay_base;
    pthread_mutex_unlock(&store->overlay_lock);

    lmdb_activity_set(LMDB_READING);
    int error = writes ? mdb_txn_begin(store->env, NULL, 0, &txn->handle)
                       : begin_reading(store, &txn->handle);
    if (error || mdb_txn_id(txn->handle) - writes != txn->overlay_base)
        overlay_free(&txn->overlay);
    txn->committed_bytes = txn->overlay.size;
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
    struct slice stamp;
    bool follows_overlay =
        writes ? last_commit == txn->overlay_base : last_commit >= txn->overlay_base;
    if (follows_overlay && !lmdb_tree_get(txn, lmdb_stamp_key(), &stamp) && stamp.size == 8 &&
        load_le(stamp.data, 8) == last_commit)
        return true;
    lmdb_txn_end(txn, problem);
    return lmdb_problem_damage(problem, "the tree in " LMDB_DATA_FILE " is not that of commit %zu",
                               follows_overlay ? last_commit : (size_t)txn->overlay_base);
}

bool lmdb_txn_begin_folded(struct lmdb_txn *txn, struct lmdb_store *store,
                           struct lmdb_problem *problem)
{
    bool begun = lmdb_txn_begin(txn, store, false, problem);
    overlay_free(&txn->overlay);
    return begun;
}

/* ---- Committing */

static uint64_t room_to_fold(const struct lmdb_store *store, const struct overlay *overlay)
{
    return overlay->size + overlay->count * store->page_bytes;
}

void lmdb_store_publish(struct lmdb_store *store, const struct overlay *overlay)
{
    pthread_mutex_lock(&store->overlay_lock);
    overlay_free(&store->overlay);
    overlay_copy(&store->overlay, overlay);
    store->overlay_base = store->wal.base;
    pthread_mutex_unlock(&store->overlay_lock);
    store->unfolded_bytes = room_to_fold(store, overlay);
}

/* These two end the transaction, and return the first error that it met. */
static int commit_to_tree(struct lmdb_txn *txn)
{
    struct lmdb_store *store = txn->store;
    uint64_t commit = mdb_txn_id(txn->handle);
    uint8_t stamp[8];
    store_le(stamp, sizeof(stamp), commit);
    fold(txn);
    if (put_item(&txn->items, lmdb_stamp_key(), (struct slice){stamp, 8}) != STORE_OK) {
        mdb_txn_abort(txn->handle);
        return txn->error;
    }
    lmdb_activity_set(LMDB_WRITING);
    store->commits_begun++;
    int error = mdb_txn_commit(txn->handle);
    lmdb_activity_set(LMDB_READING);
    if (error)
        return error;
    overlay_free(&txn->overlay);
    wal_restart(&store->wal, commit);
    lmdb_store_publish(store, &txn->overlay);
    store->may_prepare_wal = true;
    lmdb_evict_removed(txn);
    return 0;
}

static int commit_to_wal(struct lmdb_txn *txn)
{
    struct lmdb_store *store = txn->store;
    INVARIANT(mdb_txn_id(txn->handle) == store->wal.base + 1);
    mdb_txn_abort(txn->handle);
    if (!wal_append(&store->wal, overlay_since(&txn->overlay, txn->committed_bytes)))
        return errno;
    lmdb_store_publish(store, &txn->overlay);
    return lmdb_store_write_witness(store);
}

/* What is acknowledged from the write-ahead file must be sure of its room in the tree. */
static bool may_commit_to_wal(const struct lmdb_txn *txn)
{
    struct lmdb_store *store = txn->store;
    return !txn->direct && wal_has_room(&store->wal, uncommitted_bytes(txn)) &&
           lmdb_store_make_room(store, room_to_fold(store, &txn->overlay) - store->unfolded_bytes);
}

bool lmdb_txn_end(struct lmdb_txn *txn, struct lmdb_problem *problem)
{
    int error = 0;
    if (!txn->wrote) {
        mdb_txn_abort(txn->handle);
    } else if (may_commit_to_wal(txn)) {
        error = commit_to_wal(txn);
    } else {
        error = commit_to_tree(txn);
        error = error ? error : lmdb_store_committed(txn->store);
    }
    overlay_free(&txn->overlay);
    VECTOR_FREE(&txn->removed);
    lmdb_activity_set(LMDB_IDLE);
    if (atomic_fetch_add(&txn->store->touched_bytes, txn->touched_bytes) > RELEASE_AFTER_BYTES)
        lmdb_store_release_pages(txn->store);
    return !error || lmdb_problem_error(problem, "a commit", error);
}

bool lmdb_store_restamp(struct lmdb_store *store, struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!begin_unchecked(&txn, store, true, problem))
        return false;
    txn.accepts_loss = true;
    int error = commit_to_tree(&txn);
    overlay_free(&txn.overlay);
    VECTOR_FREE(&txn.removed);
    return !error || lmdb_problem_error(problem, "a commit", error);
}

void lmdb_store_allow_wal(struct lmdb_store *store)
{
    store->wal_allowed = true;
}

bool lmdb_store_needs_fold(const struct lmdb_store *store)
{
    return store->unfolded_bytes || store->withheld_bytes >= WORTH_A_COMMIT_BYTES;
}

bool lmdb_store_fold(struct lmdb_store *store, struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!lmdb_store_needs_fold(store))
        return true;
    if (!lmdb_txn_begin(&txn, store, true, problem))
        return false;
    fold(&txn);
    return lmdb_txn_end(&txn, problem);
}
