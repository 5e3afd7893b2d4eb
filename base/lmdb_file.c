/* Each of an LMDB file's first two pages is a header, in the machine's byte order:
 *
 *     page number (8) | in LMDB 1.0, a commit's id (8) | struct header */
#include "base/lmdb_file.h"

#include "base/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LMDB_MAGIC 0xBEEFC0DEU

enum {
    HEADER_PAGE_FLAG = 8,
    FORMAT_OF_LMDB_0_9 = 1,
    FORMAT_OF_LMDB_1_0 = 3,
    MAX_PAGE_BYTES = 32 << 10,

    MIB = 1 << 20,
    GROWTH_BYTES = 64 * MIB, /* the least that a map has beyond the end of its file */
};

struct header {
    uint16_t unused;
    uint16_t flags;
    uint32_t bounds;
    uint32_t magic;
    uint32_t format;
    uint64_t map_address;
    uint64_t map_bytes;
    uint32_t page_bytes;
    uint8_t trees[92];
    uint64_t last_page;
    uint64_t commit;
};

/* All zero unless the page has a well-formed header, in the layout of either version of LMDB. */
static struct header read_header(int descriptor, off_t page_offset)
{
    static const off_t starts[] = {8, 16};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct header header;
        if (pread(descriptor, &header, sizeof(header), page_offset + starts[i]) == sizeof(header) &&
            header.magic == LMDB_MAGIC && header.flags & HEADER_PAGE_FLAG && header.page_bytes)
            return header;
    }
    return (struct header){0};
}

struct lmdb_file lmdb_file_inspect(const char *directory)
{
    char *path;
    memory_must(asprintf(&path, "%s/" LMDB_DATA_FILE, directory) < 0 ? NULL : path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (descriptor < 0)
        return (struct lmdb_file){0};
    struct stat status = {0};
    fstat(descriptor, &status);
    struct header first = read_header(descriptor, 0);
    struct header second = read_header(descriptor, first.page_bytes);
    close(descriptor);

    const struct header *newer = second.commit > first.commit ? &second : &first;
    struct lmdb_file file = {
        .bytes = (uint64_t)status.st_size,
        .format = first.format == second.format ? first.format : 0,
        .commit = newer->commit,
    };
    if (__builtin_mul_overflow(newer->last_page, newer->page_bytes, &file.claimed_bytes))
        file.claimed_bytes = UINT64_MAX;
    return file;
}

bool lmdb_file_is_unused(const struct lmdb_file *file)
{
    uint64_t headers_bytes = 2 * (uint64_t)MIN(getpagesize(), MAX_PAGE_BYTES);
    return file->bytes && file->bytes <= headers_bytes && !file->commit;
}

void lmdb_file_explain_format(const struct lmdb_file *file, int major, int minor, char *text,
                              size_t size)
{
    const char *writer = file->format == FORMAT_OF_LMDB_0_9   ? "LMDB 0.9"
                         : file->format == FORMAT_OF_LMDB_1_0 ? "LMDB 1.0"
                                                              : "another version of LMDB";
    snprintf(text, size,
             "it was written by %s (file format %" PRIu32 "), and this shardq runs on LMDB %d.%d, "
             "which cannot read that. Nothing was changed. Run a shardq that is built with %s",
             writer, file->format, major, minor, writer);
}

static bool address_space_has(uint64_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

static uint64_t least_map_bytes(const struct lmdb_file *file)
{
    return roundup(file->bytes, MIB) + GROWTH_BYTES;
}

uint64_t lmdb_file_map_bytes(const struct lmdb_file *file, uint64_t wanted_bytes,
                             struct lmdb_map_share share)
{
    uint64_t least_bytes = least_map_bytes(file);
    if (!address_space_has(least_bytes + share.spare_bytes))
        return 0;
    uint64_t bytes = wanted_bytes;
    while (bytes > least_bytes &&
           !address_space_has(MAX(bytes * share.parts, bytes + share.spare_bytes)))
        bytes = bytes / 8 * 7 / MIB * MIB;
    return MAX(bytes, least_bytes);
}

void lmdb_file_explain_address_space(const struct lmdb_file *file, struct lmdb_map_share share,
                                     char *text, size_t size)
{
    snprintf(text, size,
             "mapping it needs %" PRIu64 " MiB of address space, and the process has less left. "
             "Raise or remove the limit (`ulimit -v`, or LimitAS= under systemd)",
             (least_map_bytes(file) + share.spare_bytes) / MIB);
}
