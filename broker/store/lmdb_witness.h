/* What the store's file looked like after its last commit, kept in a small file beside it. LMDB has
 * no checksums: a flipped bit in its header silently undoes a commit, and a truncated file opens.
 *
 * A witness is written after each commit and is not synced. So it may be behind the store, after a
 * crash, but only damage puts it ahead. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lmdb_witness {
    uint64_t commit; /* LMDB's transaction id */
    uint64_t file_bytes;
    uint64_t page_bytes;
    uint64_t header_hash; /* of the header page that describes `commit` */
    uint64_t wal_commits; /* in the write-ahead file, since `commit` */
};

/* Describes the data file as it is, just after `commit`. */
struct lmdb_witness lmdb_witness_take(int data_file, uint64_t commit, uint64_t page_bytes);

/* False, with errno, if it could not be written. */
bool lmdb_witness_write(const struct lmdb_witness *witness, int witness_file);
/* False if the file holds no intact witness. */
bool lmdb_witness_read(struct lmdb_witness *witness, int witness_file);
