#include "server/capacity.h"

#include <sys/param.h>

enum {
    LIMIT_RESERVE_BYTES = 64 << 20,
    SYSTEM_RESERVE_BYTES = 256 << 20, /* more, since running into this one stops the node */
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
    return capacity.system_free_bytes + reusable;
}

enum fullness capacity_judge(struct capacity capacity, struct lmdb_usage usage, bool was_full)
{
    uint64_t limit = usage.limit_bytes - usage.limit_bytes / 8;
    if (capacity.max_disk_bytes)
        limit = MIN(limit, capacity.max_disk_bytes);
    if (usage.used_bytes + with_margin(MIN(limit / 4, LIMIT_RESERVE_BYTES), was_full) > limit)
        return FULLNESS_LIMIT;
    uint64_t reserve = MIN(capacity.system_bytes / 2, SYSTEM_RESERVE_BYTES);
    return system_room(capacity, usage) < with_margin(reserve, was_full) ? FULLNESS_SYSTEM
                                                                         : FULLNESS_NONE;
}
