/* Checks on LMDB's own pages, where a write would trust a damaged one and spread the harm. */
#include "broker/store/lmdb_private.h"

#include "base/memory.h"

enum {
    FREE_LIST_DBI = 0,
    FIRST_DATA_PAGE = 2,
    OVERFLOW_PAGE = 4,
    LARGE_VALUE = 1, /* a node's flag: it holds the number of an overflow page */
};

/* A large value has pages of its own. To replace or remove it, LMDB frees whichever pages the first
 * one's header names. A damaged header would have it free pages that are in use, so it is checked.
 */
bool lmdb_safe_to_free(const struct lmdb_store *store, struct slice value)
{
    struct {
        size_t number;
        uint16_t unused, flags;
        uint32_t count;
    } header;
    uintptr_t offset = (uintptr_t)value.data - (uintptr_t)store->map;
    if (!store->map || offset >= store->file_bytes || offset % store->page_bytes != sizeof(header))
        return true;
    memcpy(&header, value.data - sizeof(header), sizeof(header));
    uint64_t bytes = header.count * store->page_bytes;
    return header.number == offset / store->page_bytes && header.flags == OVERFLOW_PAGE &&
           bytes >= sizeof(header) + value.size && bytes <= store->file_bytes;
}

/* How LMDB 0.9 lays out a leaf. Its nodes begin at the offsets that follow the header. */
struct leaf {
    size_t number;
    uint16_t unused, flags, offsets_end, nodes_begin;
    uint16_t offsets[];
};

struct leaf_node {
    uint32_t value_bytes;
    uint16_t flags, key_bytes;
};

/* The leaf in the file that has this key. NULL for one that the transaction has copied to write. */
static const struct leaf *leaf_of(const struct lmdb_store *store, MDB_val key)
{
    uintptr_t offset = (uintptr_t)key.mv_data - (uintptr_t)store->map;
    if (MDB_VERSION_MAJOR || !store->map || offset >= store->file_bytes)
        return NULL;
    return (const void *)((const uint8_t *)key.mv_data - offset % store->page_bytes);
}

/* Whether all its nodes end within it. If so, `ends` are its first and last keys. */
static bool leaf_is_sound(const struct lmdb_store *store, const struct leaf *leaf, MDB_val ends[2])
{
    if (leaf->offsets_end < sizeof(*leaf) + sizeof(uint16_t) ||
        leaf->offsets_end > leaf->nodes_begin || leaf->nodes_begin > store->page_bytes)
        return false;
    for (size_t i = 0; i < (leaf->offsets_end - sizeof(*leaf)) / sizeof(uint16_t); i++) {
        struct leaf_node node;
        uint64_t key_at = leaf->offsets[i] + sizeof(node);
        if (leaf->offsets[i] < leaf->nodes_begin || key_at > store->page_bytes)
            return false;
        memcpy(&node, (const uint8_t *)leaf + leaf->offsets[i], sizeof(node));
        uint64_t value_bytes = node.flags & LARGE_VALUE ? sizeof(size_t) : node.value_bytes;
        if (key_at + node.key_bytes + value_bytes > store->page_bytes)
            return false;
        ends[1] = (MDB_val){node.key_bytes, (uint8_t *)leaf + key_at};
        if (i == 0)
            ends[0] = ends[1];
    }
    return true;
}

/* To split or merge leaves, LMDB copies their nodes by the sizes that they claim. A damaged size
 * would have it write over the heap. So the key's leaf and both its neighbours are checked, before
 * the transaction first writes there. */
int lmdb_check_leaves(const struct lmdb_store *store, MDB_txn *txn, MDB_val key)
{
    MDB_cursor *cursor;
    int error = mdb_cursor_open(txn, store->database, &cursor);
    if (error)
        return error;
    bool found = !mdb_cursor_get(cursor, &key, NULL, MDB_SET_RANGE) ||
                 !mdb_cursor_get(cursor, &key, NULL, MDB_LAST);
    const struct leaf *leaf = found ? leaf_of(store, key) : NULL;
    MDB_val ends[2];
    bool sound = !leaf || leaf_is_sound(store, leaf, ends);
    for (size_t i = 0; leaf && sound && i < 2; i++) {
        MDB_val value;
        if (mdb_cursor_get(cursor, &ends[i], NULL, MDB_SET) ||
            mdb_cursor_get(cursor, &key, &value, i ? MDB_NEXT : MDB_PREV))
            continue;
        const struct leaf *neighbour = leaf_of(store, key);
        sound = !neighbour || leaf_is_sound(store, neighbour, (MDB_val[2]){0});
    }
    mdb_cursor_close(cursor);
    return sound ? 0 : MDB_CORRUPTED;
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
