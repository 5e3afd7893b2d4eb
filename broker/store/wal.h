/* The write-ahead file. A small commit is one synced overwrite of this file, where an LMDB commit
 * would be two synced writes. The file has the commits since one of LMDB's, which is their base,
 * and starts again from its first page after the next.
 *
 * A commit has whole pages to itself, so a torn write cannot harm an earlier one. Each sector of
 * 512 bytes stands alone. So users' bytes are never where one begins, and a write that was torn,
 * which leaves every sector old or new, can be told from damage, which leaves one that is neither.
 * Integers are little-endian, and the checksum is XXH3 of the rest, seeded with the sector's place.
 *
 *   sector: checksum 8 | base 8 | commit's number, from 1: 4 | size 2 | ends the commit 2 | bytes
 */
#pragma once

#include "broker/store/overlay.h"

#define WAL_FILE "wal"

struct wal {
    int file; /* -1 until it is prepared */
    uint64_t base;
    uint32_t commits;
    uint32_t pages;
};

enum wal_finding {
    WAL_SOUND,      /* though its last commit may be torn, and so was never acknowledged */
    WAL_UNREADABLE, /* see errno */
    WAL_HOLED,      /* it has lost a commit that may have been acknowledged */
    WAL_AHEAD,      /* it has commits on a later base, so LMDB has gone back */
};

/* Adds the commits on `wal->base` to the overlay, as far as they are whole, and counts them. They
 * are on disk when it returns. A missing file has none. */
enum wal_finding wal_load(struct wal *wal, int folder, struct overlay *overlay);

/* Opens the file for writing, and makes it if it is missing. Without room or a descriptor for it,
 * it stays unprepared. False, with errno, if the disk has failed. */
bool wal_prepare(struct wal *wal, int folder);
void wal_close(struct wal *wal);

bool wal_has_room(const struct wal *wal, size_t bytes);
/* Writes one commit, and syncs it. False, with errno, if that failed. */
bool wal_append(struct wal *wal, struct slice writes);

/* For when LMDB's commit `base` has all that the file has. */
static inline void wal_restart(struct wal *wal, uint64_t base)
{
    *wal = (struct wal){.file = wal->file, .base = base};
}
