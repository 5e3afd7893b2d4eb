/* Having the kernel read large values before they are touched, and drop those that will not be.
 *
 * LMDB reads by page faults. A fault on a page that is not in the cache waits for all the pages
 * around it, which mostly belong to other logs. A fault on a page that has been asked for here
 * reads no others. LMDB says where a large value is without touching it. */
#include "broker/store/lmdb_private.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WARY_CALLS = 64,             /* that look at every extent, after one was found to be missing */
    JOINED_GAP_BYTES = 32 << 10, /* less than a usual block, which may be another queue's */
};

/* The pages with the first `bytes` of a value. It is empty unless the value is large. Even with a
 * damaged size it lies within the map, as madvise() would wipe the memory beyond. */
static struct lmdb_extent extent_of(const struct lmdb_store *store, struct slice value,
                                    size_t bytes)
{
    uint64_t offset = (uintptr_t)value.data - (uintptr_t)store->map;
    uint64_t mapped_bytes = MIN(store->file_bytes, store->map_bytes);
    if (!store->map || offset >= mapped_bytes || value.size < store->page_bytes / 2)
        return (struct lmdb_extent){0};
    return (struct lmdb_extent){offset - offset % store->page_bytes,
                                MIN(roundup(offset + bytes, store->page_bytes), mapped_bytes)};
}

static size_t list_extents(const struct lmdb_txn *txn, struct slice first, struct slice last,
                           size_t bytes_each, size_t most_bytes, struct lmdb_extent *extents)
{
    MDB_cursor *cursor;
    if (mdb_cursor_open(txn->handle, txn->store->database, &cursor))
        return 0;
    struct store_item item;
    size_t count = 0;
    int error = lmdb_tree_seek(cursor, first, 0, false, &item);
    for (size_t items = 0, bytes = 0; !error && items < STORE_ITEMS_AHEAD && bytes < most_bytes &&
                                      (!last.size || key_compare(item.key, last) <= 0);
         items++, error = lmdb_tree_step(cursor, MDB_NEXT, &item)) {
        size_t wanted_bytes = MIN(item.value.size, MIN(bytes_each, most_bytes));
        bytes += MAX(wanted_bytes, 1);
        struct lmdb_extent extent = extent_of(txn->store, item.value, wanted_bytes);
        if (count && extent.start == extents[count - 1].end)
            extents[count - 1].end = extent.end;
        else if (extent.end)
            extents[count++] = extent;
    }
    mdb_cursor_close(cursor);
    return count;
}

/* The kernel's pages may be larger than LMDB's. */
static uint64_t kernel_page_start(uint64_t offset)
{
    return offset - offset % (uint64_t)getpagesize();
}

/* Asking for what is in the kernel's cache would cost a look-up for each page. */
static bool ends_in_cache(const struct lmdb_store *store, struct lmdb_extent extent)
{
    unsigned char resident = 0;
    mincore((uint8_t *)store->map + kernel_page_start(extent.end - 1), 1, &resident);
    return resident & 1;
}

/* While all has been in the cache, the first and the last extent stand for those between. Threads
 * may lose each other's updates of the count, which is only a hint. */
static void read_extents(struct lmdb_store *store, const struct lmdb_extent *extents, size_t count)
{
    uint32_t wary_calls = store->wary_calls;
    if (!count || (!wary_calls && ends_in_cache(store, extents[0]) &&
                   (count == 1 || ends_in_cache(store, extents[count - 1]))))
        return;
    wary_calls -= wary_calls > 0;
    for (const struct lmdb_extent *extent = extents; extent < extents + count; extent++) {
        if (ends_in_cache(store, *extent))
            continue;
        posix_fadvise(store->data_file, (off_t)extent->start, (off_t)(extent->end - extent->start),
                      POSIX_FADV_WILLNEED);
        wary_calls = WARY_CALLS;
    }
    store->wary_calls = wary_calls;
}

void lmdb_read_values_ahead(struct store_txn *items, struct slice first, struct slice last,
                            size_t bytes_each, size_t most_bytes)
{
    const struct lmdb_txn *txn = (struct lmdb_txn *)items;
    struct lmdb_extent extents[STORE_ITEMS_AHEAD];
    read_extents(txn->store, extents,
                 list_extents(txn, first, last, bytes_each, most_bytes, extents));
}

/* An append meets one item, and a trim rows of any length. So it asks for twice as many as were met
 * of the last that it asked for. */
void lmdb_read_headers_ahead(struct lmdb_txn *txn, struct store_item item)
{
    struct lmdb_headers_ahead *ahead = &txn->headers_ahead;
    struct lmdb_extent header = extent_of(txn->store, item.value, 1);
    if (!header.end)
        return;
    for (size_t i = 0; i < ahead->count; i++) {
        if (header.start >= ahead->extents[i].start && header.start < ahead->extents[i].end) {
            ahead->met = MAX(ahead->met, i + 1);
            return;
        }
    }
    size_t items = MIN(MAX(2 * ahead->met, 1), LMDB_HEADERS_AHEAD);
    ahead->count = list_extents(txn, item.key, (struct slice){0}, 1, items, ahead->extents);
    ahead->met = 1;
    read_extents(txn->store, ahead->extents, ahead->count);
}

static int compare_extents(const void *a, const void *b)
{
    const struct lmdb_extent *left = a, *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

/* What lies in a gap of up to `gap_bytes` between two extents goes too. The kernel keeps a page
 * that is mapped, so they are taken out of the map first. */
static void evict(const struct lmdb_store *store, struct lmdb_extent *extents, size_t count,
                  uint64_t gap_bytes)
{
    qsort(extents, count, sizeof(*extents), compare_extents);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = kernel_page_start(extents[i].start);
        while (i + 1 < count && extents[i + 1].start <= extents[i].end + gap_bytes)
            i++;
        uint64_t bytes = extents[i].end - start;
        madvise((uint8_t *)store->map + start, bytes, MADV_DONTNEED);
        posix_fadvise(store->data_file, (off_t)start, (off_t)bytes, POSIX_FADV_DONTNEED);
    }
}

/* The kernel drops a large folio only as a whole, so values are joined across the few pages of the
 * tree that lie between them. Any of those that is needed is read again. */
void lmdb_evict_values(struct store_txn *items, struct slice first, struct slice last)
{
    const struct lmdb_txn *txn = (struct lmdb_txn *)items;
    struct lmdb_extent extents[STORE_ITEMS_AHEAD];
    size_t count = list_extents(txn, first, last, SIZE_MAX, SIZE_MAX, extents);
    evict(txn->store, extents, count, JOINED_GAP_BYTES);
}

/* Where messages flow, freed pages are soon written again, and are best left in the cache. But a
 * backlog that is drained from the disk would fill the cache with what has been deleted. */
void lmdb_note_removal(struct lmdb_txn *txn, struct slice key)
{
    struct slice value;
    if (!txn->store->wary_calls || lmdb_tree_get(txn, key, &value))
        return;
    struct lmdb_extent extent = extent_of(txn->store, value, value.size);
    if (extent.end)
        VECTOR_PUSH(&txn->removed, extent);
}

/* It spares every gap. A live value there would be read from the disk again, and so would keep the
 * store evicting after the backlog has gone. */
void lmdb_evict_removed(const struct lmdb_txn *txn)
{
    if (txn->removed.count)
        evict(txn->store, txn->removed.items, txn->removed.count, 0);
}
