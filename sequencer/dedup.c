#include "sequencer/dedup.h"

#include "base/invariant.h"
#include "base/memory.h"

enum {
    OVERHEAD_BYTES = 24 /* the allocator's, and a share of the buckets */
};

size_t dedup_cost(struct slice id)
{
    return sizeof(struct dedup_id) + OVERHEAD_BYTES + id.size;
}

static struct dedup_id *look_up(const struct dedup *dedup, struct slice id)
{
    struct dedup_id *found;
    HASH_FIND(hh, dedup->oldest, id.data, id.size, found);
    return found;
}

static void forget(struct dedup *dedup, struct dedup_id *id)
{
    if (dedup->unsaved == id)
        dedup->unsaved = id->hh.next;
    *dedup->used_bytes -= dedup_cost((struct slice){id->bytes, id->hh.keylen});
    HASH_DEL(dedup->oldest, id);
    free(id);
}

uint64_t dedup_find(const struct dedup *dedup, struct slice id)
{
    const struct dedup_id *found = id.size ? look_up(dedup, id) : NULL;
    return found ? found->seq : 0;
}

void dedup_add(struct dedup *dedup, struct slice id, uint64_t seq, uint64_t time_ms)
{
    if (!id.size)
        return;
    struct dedup_id *older = look_up(dedup, id);
    if (older)
        forget(dedup, older);
    struct dedup_id *added = memory_zeroed(1, sizeof(*added) + id.size);
    added->seq = seq;
    added->time_ms = time_ms;
    memcpy(added->bytes, id.data, id.size);
    HASH_ADD_KEYPTR(hh, dedup->oldest, added->bytes, id.size, added);
    *dedup->used_bytes += dedup_cost(id);
    if (!dedup->unsaved)
        dedup->unsaved = added;
}

void dedup_expire(struct dedup *dedup, uint64_t time_ms)
{
    while (dedup->oldest && dedup->oldest->time_ms <= time_ms) {
        INVARIANT(!dedup->oldest->hh.prev); /* so forgetting it moves `oldest` on */
        forget(dedup, dedup->oldest);
    }
}
