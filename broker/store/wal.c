#include "broker/store/wal.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    PAGE_BYTES = 4096,
    FILE_PAGES = 512,
    FILE_BYTES = FILE_PAGES * PAGE_BYTES,

    CHECKSUM_BYTES = 8,
    HEADER_BYTES = 24,
    ROOM_BYTES = PAGE_BYTES - HEADER_BYTES,
};

struct page {
    uint64_t base;
    uint32_t commit;
    bool ends_commit;
    struct slice bytes;
};

static uint64_t checksum(const uint8_t *page, size_t place)
{
    return XXH3_64bits_withSeed(page + CHECKSUM_BYTES, PAGE_BYTES - CHECKSUM_BYTES, place);
}

static void page_write(uint8_t *zeroed, size_t place, struct page page)
{
    store_le(zeroed + 8, 8, page.base);
    store_le(zeroed + 16, 4, page.commit);
    store_le(zeroed + 20, 2, page.bytes.size);
    store_le(zeroed + 22, 2, page.ends_commit);
    memcpy(zeroed + HEADER_BYTES, page.bytes.data, page.bytes.size);
    store_le(zeroed, CHECKSUM_BYTES, checksum(zeroed, place));
}

static bool page_read(const uint8_t *at, size_t place, struct page *page)
{
    *page = (struct page){.base = load_le(at + 8, 8),
                          .commit = (uint32_t)load_le(at + 16, 4),
                          .ends_commit = load_le(at + 22, 2),
                          .bytes = {at + HEADER_BYTES, load_le(at + 20, 2)}};
    return page->commit && page->bytes.size <= ROOM_BYTES &&
           load_le(at, CHECKSUM_BYTES) == checksum(at, place);
}

/* A commit is synced before the next is written. So only the last can be torn, and an intact page
 * of a later one shows that the hole before it is damage. */
static enum wal_finding load_pages(struct wal *wal, struct slice content, struct overlay *overlay)
{
    enum wal_finding finding = WAL_SOUND;
    struct buffer writes = {0};
    bool past_end = false;
    for (size_t place = 0; finding == WAL_SOUND && place < content.size / PAGE_BYTES; place++) {
        struct page page;
        bool intact = page_read(content.data + place * PAGE_BYTES, place, &page);
        bool current = intact && page.base == wal->base;
        past_end |= !current || page.commit != wal->commits + 1;
        if (intact && page.base > wal->base)
            finding = WAL_AHEAD;
        else if (current && page.commit > wal->commits + 1)
            finding = WAL_HOLED;
        if (past_end)
            continue;
        buffer_append(&writes, page.bytes.data, page.bytes.size);
        if (!page.ends_commit)
            continue;
        if (!overlay_add_encoded(overlay, buffer_slice(&writes)))
            finding = WAL_HOLED;
        writes.size = 0;
        wal->commits++;
    }
    buffer_free(&writes);
    return finding;
}

/* Reading or filling the file leaves it in the kernel's cache in large pieces, and each small write
 * to one of those would cost as much as the piece is large. */
static void drop_cached_pages(int file)
{
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
}

enum wal_finding wal_load(struct wal *wal, int folder, struct overlay *overlay)
{
    int file = openat(folder, WAL_FILE, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT ? WAL_SOUND : WAL_UNREADABLE;
    uint8_t *content = memory_resize(NULL, FILE_BYTES);
    size_t size = 0;
    ssize_t count = fdatasync(file) ? -1 : 1;
    while (count > 0 && (count = read(file, content + size, FILE_BYTES - size)) > 0)
        size += (size_t)count;
    int error = errno;
    enum wal_finding finding =
        count < 0 ? WAL_UNREADABLE : load_pages(wal, (struct slice){content, size}, overlay);
    free(content);
    close(file);
    errno = error;
    return finding;
}

/* The file is written in full, and not merely allocated, so that a sync of an overwrite need not
 * wait for the file system's own journal. */
bool wal_prepare(struct wal *wal, int folder)
{
    static uint8_t zeros[FILE_BYTES]; /* not const, so that it takes no room in the program */
    INVARIANT(wal->file < 0 && !wal->commits);
    struct statvfs system;
    if (fstatvfs(folder, &system) || system.f_bavail * system.f_frsize < 2 * (uint64_t)FILE_BYTES)
        return true;
    wal->file = openat(folder, WAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    errno = wal->file < 0 ? errno : ENOSPC; /* for a short write, which sets none */
    if (wal->file >= 0 && pwrite(wal->file, zeros, FILE_BYTES, 0) == FILE_BYTES &&
        !fsync(wal->file) && !fsync(folder)) {
        drop_cached_pages(wal->file);
        return true;
    }
    int error = errno;
    wal_close(wal);
    unlinkat(folder, WAL_FILE, 0);
    errno = error;
    return error != EIO;
}

void wal_close(struct wal *wal)
{
    if (wal->file >= 0)
        close(wal->file);
    wal->file = -1;
}

bool wal_has_room(const struct wal *wal, size_t bytes)
{
    return wal->file >= 0 && wal->pages + howmany(bytes, ROOM_BYTES) <= FILE_PAGES;
}

bool wal_append(struct wal *wal, struct slice writes)
{
    INVARIANT(writes.size && wal_has_room(wal, writes.size));
    size_t count = howmany(writes.size, ROOM_BYTES);
    uint8_t *pages = memory_zeroed(count, PAGE_BYTES);
    for (size_t i = 0; i < count; i++) {
        struct slice part = {writes.data + i * ROOM_BYTES,
                             MIN(ROOM_BYTES, writes.size - i * ROOM_BYTES)};
        page_write(pages + i * PAGE_BYTES, wal->pages + i,
                   (struct page){wal->base, wal->commits + 1, i + 1 == count, part});
    }
    errno = EIO; /* for a short write, which sets none */
    bool synced = pwrite(wal->file, pages, count * PAGE_BYTES, (off_t)wal->pages * PAGE_BYTES) ==
                      (ssize_t)(count * PAGE_BYTES) &&
                  !fdatasync(wal->file);
    free(pages);
    wal->pages += count;
    wal->commits++;
    return synced;
}
