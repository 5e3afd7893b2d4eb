/* What must be known of an LMDB file before LMDB is given it: what its headers say, and how large a
 * map the process has room for. The store and the metadata both use it. It does not call LMDB. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LMDB_DATA_FILE "data.mdb"

struct lmdb_file {
    uint64_t bytes;

    /* The version of LMDB's file format. It is 0 unless both headers are well formed and agree on
     * it, which one damaged header cannot bring about for a format that the file does not have. */
    uint32_t format;

    /* From the newer header; 0 if neither is well formed. */
    uint64_t commit;
    uint64_t claimed_bytes; /* LMDB maps at least this much */
};

/* All zero for a file that is missing or cannot be read. */
struct lmdb_file lmdb_file_inspect(const char *directory);

/* LMDB writes a new file's two headers in place, and a power cut can tear them. Such a file has no
 * other page and names no commit, so nothing is lost if it is made again. */
bool lmdb_file_is_unused(const struct lmdb_file *file);

/* Words the cause and the remedy for a file whose format the LMDB library of version
 * `major`.`minor` has refused. The text follows the name of what was to be opened. */
void lmdb_file_explain_format(const struct lmdb_file *file, int major, int minor, char *text,
                              size_t size);

/* How much of the address space that is left a map may take. */
struct lmdb_map_share {
    unsigned parts;       /* one part in this many, unless the file needs more */
    uint64_t spare_bytes; /* never these, which the rest of the process needs */
};

/* The size for the file's map: `wanted_bytes`, or less if that is more than its share. It is 0 if
 * the file would have no room to grow. */
uint64_t lmdb_file_map_bytes(const struct lmdb_file *file, uint64_t wanted_bytes,
                             struct lmdb_map_share share);

/* Words the cause and the remedy for a file that has no room for its map. */
void lmdb_file_explain_address_space(const struct lmdb_file *file, struct lmdb_map_share share,
                                     char *text, size_t size);
