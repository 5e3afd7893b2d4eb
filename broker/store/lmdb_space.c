/* An open store's use of the disk and of memory: its size after each commit, the room that is set
 * aside so that a full disk can still be drained, and its resident pages. */
#include "broker/store/lmdb_private.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
    DRAIN_ROOM_BYTES = 4 << 20, /* kept past the file's end, for the journal, seals and trims */
    RESERVE_STEP_BYTES = 256 << 10,
};

/* Has the file system set aside this much past the file's end. False if it has no room, or the map
 * has none. */
static bool reserve_ahead(struct lmdb_store *store, uint64_t bytes)
{
    uint64_t start = MAX(store->file_bytes, store->reserved_bytes);
    uint64_t end = roundup(store->file_bytes + bytes, RESERVE_STEP_BYTES);
    if (end > store->map_bytes)
        return false;
    if (end <= start)
        return true;
    if (fallocate(store->data_file, FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start)))
        return errno != ENOSPC && errno != EDQUOT;
    store->reserved_bytes = end;
    return true;
}

/* The file's free pages may be too scattered to hold a block, so they are counted on only if most
 * of the file is free. Otherwise the file must be able to grow. If it cannot grow that far, a write
 * that should fit in the free pages is still tried, provided that half of DRAIN_ROOM_BYTES would be
 * left even if it did not fit. */
bool lmdb_store_make_room(struct lmdb_store *store, uint64_t bytes)
{
    bytes += store->unfolded_bytes;
    uint64_t used_bytes = store->used_bytes + store->withheld_bytes + bytes;
    return used_bytes <= store->file_bytes / 2 || reserve_ahead(store, bytes + DRAIN_ROOM_BYTES) ||
           (used_bytes <= store->file_bytes && reserve_ahead(store, bytes + DRAIN_ROOM_BYTES / 2));
}

int lmdb_store_write_witness(struct lmdb_store *store)
{
    store->witness.wal_commits = store->wal.commits;
    errno = EIO; /* for a short write, which sets none */
    return lmdb_witness_write(&store->witness, store->witness_file) ? 0 : errno;
}

int lmdb_store_committed(struct lmdb_store *store)
{
    MDB_envinfo info;
    MDB_stat tree;
    mdb_env_info(store->env, &info);
    mdb_env_stat(store->env, &tree);
    struct lmdb_witness witness =
        lmdb_witness_take(store->data_file, info.me_last_txnid, store->page_bytes);
    /* The count of pages may be damaged. Capping it keeps the store from refusing every write until
     * the scrub has found that. */
    uint64_t used_bytes =
        MIN(lmdb_tree_pages(&tree), witness.file_bytes / store->page_bytes) * store->page_bytes;
    store->withheld_bytes = store->used_bytes - MIN(store->used_bytes, used_bytes);
    store->used_bytes = used_bytes;
    store->file_bytes = witness.file_bytes;
    store->last_page = info.me_last_pgno;
    reserve_ahead(store, DRAIN_ROOM_BYTES);
    store->witness = witness;
    return lmdb_store_write_witness(store);
}

struct lmdb_usage lmdb_store_usage(const struct lmdb_store *store)
{
    /* At LMDB's MDB_MAP_FULL even a delete fails, so half of a small map is left for free pages
     * that are too scattered to use. */
    uint64_t limit_bytes = store->map_bytes / (store->map_is_limited ? 2 : 1);
    struct lmdb_usage usage = {store->used_bytes, store->file_bytes, limit_bytes,
                               store->reserved_bytes};
    usage.ahead_bytes -= MIN(usage.ahead_bytes, usage.file_bytes);
    return usage;
}

void lmdb_store_release_pages(struct lmdb_store *store)
{
    store->touched_bytes = 0;
    if (store->map)
        madvise(store->map, MIN(store->file_bytes, store->map_bytes), MADV_DONTNEED);
}
