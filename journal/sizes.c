#include "journal/sizes.h"

enum {
    MOST_STRETCHES = 4096
};

/* The stretch as it would be measured now. */
static struct stretch remaining(struct stretch stretch, uint64_t after,
                                const struct bitmap *dropped)
{
    if (stretch.last <= after || !stretch.count)
        return (struct stretch){.last = stretch.last};
    uint64_t count =
        lesser(stretch.last - after - bitmap_count_within(dropped, after + 1, stretch.last),
               stretch.count);
    double share = (double)count / (double)stretch.count;
    return (struct stretch){stretch.last, count, (uint64_t)(share * (double)stretch.bytes)};
}

/* With `halve`, each two neighbours become one. The last stays even if it is all dropped, because
 * it says how far the log has been measured. */
static void recount(struct sizes *sizes, const struct bitmap *dropped, bool halve)
{
    struct stretch *stretches = sizes->stretches.items;
    size_t kept = 0;
    uint64_t after = 0;
    sizes->stored_bytes = 0;
    for (size_t i = 0; i < sizes->stretches.count; i++) {
        struct stretch left = remaining(stretches[i], after, dropped);
        after = left.last;
        sizes->stored_bytes += left.bytes;
        if (halve && i % 2 && kept)
            stretches[kept - 1] =
                (struct stretch){left.last, stretches[kept - 1].count + left.count,
                                 stretches[kept - 1].bytes + left.bytes};
        else if (left.count || i + 1 == sizes->stretches.count)
            stretches[kept++] = halve ? left : stretches[i];
    }
    sizes->stretches.count = kept;
    sizes->dropped = dropped->count;
}

void sizes_add(struct sizes *sizes, struct stretch stretch, const struct bitmap *dropped)
{
    uint64_t after = sizes->stretches.count ? VECTOR_LAST(&sizes->stretches).last : 0;
    sizes->open = (struct stretch){0};
    if (stretch.last <= after)
        return;
    VECTOR_PUSH(&sizes->stretches, stretch);
    sizes->stored_bytes += remaining(stretch, after, dropped).bytes;
    if (sizes->stretches.count <= MOST_STRETCHES)
        return;
    recount(sizes, dropped, false);
    if (sizes->stretches.count > (size_t)MOST_STRETCHES / 4 * 3)
        recount(sizes, dropped, true);
}

void sizes_update(struct sizes *sizes, const struct bitmap *dropped)
{
    if (sizes->dropped != dropped->count)
        recount(sizes, dropped, false);
    size_t measured = 0;
    while (measured < sizes->appended.count &&
           sizes->appended.items[measured].last <= sizes_measured(sizes))
        measured++;
    VECTOR_REMOVE(&sizes->appended, 0, measured);
}

uint64_t sizes_stored_bytes(const struct sizes *sizes, const struct bitmap *dropped)
{
    uint64_t after = sizes->stretches.count ? VECTOR_LAST(&sizes->stretches).last : 0;
    uint64_t bytes = sizes->stored_bytes + remaining(sizes->open, after, dropped).bytes;
    VECTOR_EACH (batch, &sizes->appended)
        bytes += batch->bytes;
    return bytes;
}

void sizes_free(struct sizes *sizes)
{
    VECTOR_FREE(&sizes->stretches);
    VECTOR_FREE(&sizes->appended);
    *sizes = (struct sizes){0};
}
