#include "server/disk/capacity.h"

#include <sys/param.h>

enum {
    LIMIT_RESERVE_BYTES = 64 << 20,
    SYSTEM_RESERVE_BYTES = 256 << 20, /* more, since other programs write there too */
    REUSABLE_FILE_BYTES = 4 << 20,
};

static uint64_t with_margin(uint64_t reserve, bool was_full)
{
    return was_full ? reserve + reserve / 8 : reserve;
}

/* Free pages within the file may be too scattered for a large block, which then grows the file. So
 * they count in full only once most of the file is free. */
static uint64_t system_room(struct capacity capacity, struct lmdb_usage usage)
{
    uint64_t reusable = usage.file_bytes - MIN(usage.used_bytes, usage.file_bytes);
    if (reusable < usage.used_bytes)
        reusable = MIN(reusable, 3 * capacity.system_free_bytes);
    return capacity.system_free_bytes + usage.ahead_bytes + reusable;
}

/* A file that has been drained takes more without growing, however full its file system is. */
static bool mostly_empty(struct capacity capacity, struct lmdb_usage usage, bool was_full)
{
    return usage.file_bytes >= REUSABLE_FILE_BYTES &&
           with_margin(usage.used_bytes + capacity.waiting_bytes, was_full) <= usage.file_bytes / 4;
}

Wire__Fullness capacity_judge(struct capacity capacity, struct lmdb_usage usage, bool was_full)
{
    uint64_t limit = usage.limit_bytes - usage.limit_bytes / 8;
    if (capacity.max_disk_bytes)
        limit = MIN(limit, capacity.max_disk_bytes);
    if (usage.used_bytes + capacity.waiting_bytes +
            with_margin(MIN(limit / 4, LIMIT_RESERVE_BYTES), was_full) >
        limit)
        return WIRE__FULLNESS__AT_MAX_DISK;
    uint64_t reserve = MIN(capacity.system_bytes / 2, SYSTEM_RESERVE_BYTES);
    if (reserve && !mostly_empty(capacity, usage, was_full) &&
        system_room(capacity, usage) < capacity.waiting_bytes + with_margin(reserve, was_full))
        return WIRE__FULLNESS__FILE_SYSTEM_FULL;
    return WIRE__FULLNESS__ROOMY;
}

/* This is a binary search over capacity_judge(), so that the rules are written only once. */
uint64_t capacity_available(struct capacity capacity, struct lmdb_usage usage)
{
    uint64_t available = 0;
    for (uint64_t step = (uint64_t)1 << 60; step; step /= 2) {
        struct capacity fuller = capacity;
        fuller.waiting_bytes += available + step;
        if (capacity_judge(fuller, usage, false) == WIRE__FULLNESS__ROOMY)
            available += step;
    }
    return available;
}
