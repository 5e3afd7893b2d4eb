/* The cluster's format: one number for all that its nodes store and say to each other.
 *
 * A node's record names the newest format that it can read, and the cluster's record names the one
 * in use. No node writes anything of a later format than that, so every member can read all there
 * is, and any of them can go back to an earlier shardq. A field that an earlier shardq can ignore
 * or drop without harm belongs to no format. docs/upgrading.md lists what each format adds. */
#pragma once

#include <stdint.h>

enum {
    FORMAT_FIRST = 1,
    FORMAT_NEWEST = 2,

    /* Each feature's first format. */
    FORMAT_OF_ACCEPTED_LOSS = 2,
    FORMAT_OF_PAGES = 2,
    FORMAT_OF_REWRITES = 2,
    FORMAT_OF_EVICTIONS = 2,
    FORMAT_OF_LONG_DELAYS = 2,
    FORMAT_OF_DEAD_LETTER_PATHS = 2,
    FORMAT_OF_TENANTS = 2,
    FORMAT_OF_MAX_BYTES = 2,
    FORMAT_OF_IDENTITIES = 2,
    FORMAT_OF_MOVED_SETS = 2,
    FORMAT_OF_REASONS = 2, /* a nack's, and all that a dead letter tells of its failure */
    FORMAT_OF_SELECTORS = 2,
    FORMAT_OF_ONLY_RETRY = 2, /* a released owner would ignore the field, and take new messages */
    FORMAT_OF_PAUSED_GROUPS = 2,
    FORMAT_OF_HASHES = 2, /* a ring whose hash is not XXH3-64 */
    FORMAT_OF_AUDIT_PARTS = 2,
    FORMAT_OF_MIRRORS = 2,
    FORMAT_OF_WAL = 2,
    FORMAT_OF_LOGS = 2, /* reads, commits, rejects, numbered producers, timestamps and extras */
};

/* The one version of shardq that names neither its version nor its format. */
#define FIRST_VERSION "0.1.0"

/* The format that a record's field names. The first format leaves the field out, so 0 means that
 * one. */
static inline uint32_t format_named(uint32_t field)
{
    return field ? field : FORMAT_FIRST;
}
