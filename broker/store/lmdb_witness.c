/* The witness file is little-endian 64-bit numbers. The last two are there only while the
 * write-ahead file has commits, and count only if they belong to the first five.
 *
 *     commit | file bytes | page bytes | header hash | XXH3 of the four before
 *     commits in the write-ahead file | XXH3 of the six before */
#include "broker/store/lmdb_witness.h"

#include "base/bytes.h"

#include <unistd.h>
#include <xxhash.h>

enum {
    CHECKED_BYTES = 32,
    WITNESS_BYTES = CHECKED_BYTES + 8,
    LONG_CHECKED_BYTES = WITNESS_BYTES + 8,
    LONG_WITNESS_BYTES = LONG_CHECKED_BYTES + 8,
    HEADER_BYTES = 152, /* what LMDB uses of a header page */
};

struct lmdb_witness lmdb_witness_take(int data_file, uint64_t commit, uint64_t page_bytes)
{
    /* Commits take turns at the file's first two pages. */
    uint8_t header[HEADER_BYTES];
    ssize_t size = pread(data_file, header, sizeof(header), (off_t)(commit % 2 * page_bytes));
    off_t end = lseek(data_file, 0, SEEK_END);
    return (struct lmdb_witness){
        .commit = commit,
        .file_bytes = end > 0 ? (uint64_t)end : 0,
        .page_bytes = page_bytes,
        .header_hash = XXH3_64bits(header, size > 0 ? (size_t)size : 0),
    };
}

bool lmdb_witness_write(const struct lmdb_witness *witness, int witness_file)
{
    uint8_t bytes[LONG_WITNESS_BYTES] = {0};
    store_le(bytes, 8, witness->commit);
    store_le(bytes + 8, 8, witness->file_bytes);
    store_le(bytes + 16, 8, witness->page_bytes);
    store_le(bytes + 24, 8, witness->header_hash);
    store_le(bytes + CHECKED_BYTES, 8, XXH3_64bits(bytes, CHECKED_BYTES));
    store_le(bytes + WITNESS_BYTES, 8, witness->wal_commits);
    store_le(bytes + LONG_CHECKED_BYTES, 8, XXH3_64bits(bytes, LONG_CHECKED_BYTES));
    ssize_t size = witness->wal_commits ? LONG_WITNESS_BYTES : WITNESS_BYTES;
    return pwrite(witness_file, bytes, (size_t)size, 0) == size;
}

bool lmdb_witness_read(struct lmdb_witness *witness, int witness_file)
{
    uint8_t bytes[LONG_WITNESS_BYTES] = {0};
    if (pread(witness_file, bytes, sizeof(bytes), 0) < WITNESS_BYTES ||
        load_le(bytes + CHECKED_BYTES, 8) != XXH3_64bits(bytes, CHECKED_BYTES))
        return false;
    *witness = (struct lmdb_witness){
        .commit = load_le(bytes, 8),
        .file_bytes = load_le(bytes + 8, 8),
        .page_bytes = load_le(bytes + 16, 8),
        .header_hash = load_le(bytes + 24, 8),
    };
    if (load_le(bytes + LONG_CHECKED_BYTES, 8) == XXH3_64bits(bytes, LONG_CHECKED_BYTES))
        witness->wal_commits = load_le(bytes + WITNESS_BYTES, 8);
    return true;
}
