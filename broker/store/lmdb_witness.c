/* The witness file is five little-endian 64-bit numbers:
 *
 *     commit | file bytes | page bytes | header hash | XXH3 of the four before */
#include "broker/store/lmdb_witness.h"

#include "base/bytes.h"

#include <unistd.h>
#include <xxhash.h>

enum {
    CHECKED_BYTES = 32,
    WITNESS_BYTES = CHECKED_BYTES + 8,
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
    uint8_t bytes[WITNESS_BYTES];
    store_le(bytes, 8, witness->commit);
    store_le(bytes + 8, 8, witness->file_bytes);
    store_le(bytes + 16, 8, witness->page_bytes);
    store_le(bytes + 24, 8, witness->header_hash);
    store_le(bytes + CHECKED_BYTES, 8, XXH3_64bits(bytes, CHECKED_BYTES));
    return pwrite(witness_file, bytes, sizeof(bytes), 0) == sizeof(bytes);
}

bool lmdb_witness_read(struct lmdb_witness *witness, int witness_file)
{
    uint8_t bytes[WITNESS_BYTES];
    if (pread(witness_file, bytes, sizeof(bytes), 0) != sizeof(bytes) ||
        load_le(bytes + CHECKED_BYTES, 8) != XXH3_64bits(bytes, CHECKED_BYTES))
        return false;
    *witness = (struct lmdb_witness){
        .commit = load_le(bytes, 8),
        .file_bytes = load_le(bytes + 8, 8),
        .page_bytes = load_le(bytes + 16, 8),
        .header_hash = load_le(bytes + 24, 8),
    };
    return true;
}
