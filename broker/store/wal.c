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

    SECTOR_BYTES = 512,
    PAGE_SECTORS = PAGE_BYTES / SECTOR_BYTES,
    CHECKSUM_BYTES = 8,
    HEADER_BYTES = 24,
    ROOM_BYTES = SECTOR_BYTES - HEADER_BYTES,
};

static uint8_t zeros[FILE_BYTES]; /* not const, so that it takes no room in the program */

struct sector {
    uint64_t base;
    uint32_t commit; /* 0 if it has never been used */
    bool ends_commit;
    struct slice bytes;
};

static uint64_t checksum(const uint8_t *sector, size_t place)
{
    return XXH3_64bits_withSeed(sector + CHECKSUM_BYTES, SECTOR_BYTES - CHECKSUM_BYTES, place);
}

static void sector_write(uint8_t *zeroed, size_t place, struct sector sector)
{
    store_le(zeroed + 8, 8, sector.base);
    store_le(zeroed + 16, 4, sector.commit);
    store_le(zeroed + 20, 2, sector.bytes.size);
    store_le(zeroed + 22, 2, sector.ends_commit);
    memcpy(zeroed + HEADER_BYTES, sector.bytes.data, sector.bytes.size);
    store_le(zeroed, CHECKSUM_BYTES, checksum(zeroed, place));
}

/* False if it is damaged. */
static bool sector_read(const uint8_t *at, size_t place, struct sector *sector)
{
    *sector = (struct sector){.base = load_le(at + 8, 8),
                              .commit = (uint32_t)load_le(at + 16, 4),
                              .ends_commit = load_le(at + 22, 2),
                              .bytes = {at + HEADER_BYTES, load_le(at + 20, 2)}};
    return memcmp(at, zeros, SECTOR_BYTES) == 0 ||
           (sector->bytes.size <= ROOM_BYTES && load_le(at, CHECKSUM_BYTES) == checksum(at, place));
}

/* Loads whole commits from the start. False if they end at damage, and not at an old sector. */
static bool load_commits(struct wal *wal, struct slice content, struct overlay *overlay)
{
    struct buffer writes = {0};
    bool sound = true;
    for (size_t place = 0; sound && place < content.size / SECTOR_BYTES; place++) {
        struct sector sector;
        sound = sector_read(content.data + place * SECTOR_BYTES, place, &sector);
        if (!sound || sector.base != wal->base || sector.commit != wal->commits + 1)
            break;
        buffer_append(&writes, sector.bytes.data, sector.bytes.size);
        if (!sector.ends_commit)
            continue;
        sound = overlay_add_encoded(overlay, buffer_slice(&writes));
        writes.size = 0;
        wal->commits++;
        place = roundup(place + 1, PAGE_SECTORS) - 1;
    }
    buffer_free(&writes);
    return sound;
}

/* A commit is synced before the next is written, and the file has its full size before the first.
 * So only the last commit can be torn, and a sector of a later one shows that one has been lost. */
static enum wal_finding load_content(struct wal *wal, struct slice content, struct overlay *overlay)
{
    bool holed = !load_commits(wal, content, overlay);
    for (size_t place = 0; place < content.size / SECTOR_BYTES; place++) {
        struct sector sector;
        if (!sector_read(content.data + place * SECTOR_BYTES, place, &sector) || !sector.commit)
            continue;
        if (sector.base > wal->base)
            return WAL_AHEAD;
        holed |= sector.base == wal->base &&
                 (sector.commit > wal->commits + 1 || content.size < FILE_BYTES);
    }
    return holed ? WAL_HOLED : WAL_SOUND;
}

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
    drop_cached_pages(file); /* after a failed sync, they may have what the disk does not */
    while (count > 0 && (count = read(file, content + size, FILE_BYTES - size)) > 0)
        size += (size_t)count;
    int error = errno;
    enum wal_finding finding =
        count < 0 ? WAL_UNREADABLE : load_content(wal, (struct slice){content, size}, overlay);
    free(content);
    close(file);
    errno = error;
    return finding;
}

/* The file is written in full, and not merely allocated, so that a sync of an overwrite need not
 * wait for the file system's own journal. */
bool wal_prepare(struct wal *wal, int folder)
{
    INVARIANT(wal->file < 0 && !wal->commits);
    struct statvfs system;
    if (fstatvfs(folder, &system) || system.f_bavail * system.f_frsize < 2 * (uint64_t)FILE_BYTES)
        return true;
    wal->file = openat(folder, WAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    errno = wal->file < 0 ? errno : ENOSPC; /* for a short write, which sets none */
    if (wal->file >= 0 && pwrite(wal->file, zeros, FILE_BYTES, 0) == FILE_BYTES &&
        !fsync(wal->file) && !fsync(folder)) {
        /* The kernel has cached it in large pieces, which would make each small write slow. */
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

static size_t pages_for(size_t bytes)
{
    return howmany(bytes, (size_t)PAGE_SECTORS * ROOM_BYTES);
}

bool wal_has_room(const struct wal *wal, size_t bytes)
{
    return wal->file >= 0 && wal->pages + pages_for(bytes) <= FILE_PAGES;
}

bool wal_append(struct wal *wal, struct slice writes)
{
    INVARIANT(writes.size && wal_has_room(wal, writes.size));
    size_t size = pages_for(writes.size) * PAGE_BYTES;
    size_t count = howmany(writes.size, ROOM_BYTES);
    uint8_t *sectors = memory_zeroed(size, 1);
    for (size_t i = 0; i < count; i++) {
        struct slice part = {writes.data + i * ROOM_BYTES,
                             MIN(ROOM_BYTES, writes.size - i * ROOM_BYTES)};
        sector_write(sectors + i * SECTOR_BYTES, (size_t)wal->pages * PAGE_SECTORS + i,
                     (struct sector){wal->base, wal->commits + 1, i + 1 == count, part});
    }
    errno = EIO; /* for a short write, which sets none */
    bool synced =
        pwrite(wal->file, sectors, size, (off_t)wal->pages * PAGE_BYTES) == (ssize_t)size &&
        !fdatasync(wal->file);
    free(sectors);
    wal->pages += pages_for(writes.size);
    wal->commits++;
    return synced;
}
