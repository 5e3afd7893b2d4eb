/* How many bytes of messages a partition stores, for a queue that has max_bytes.
 *
 * Messages are dropped without being read, so their sizes are not at hand then. Instead the log is
 * cut into stretches of about a thousandth of the limit. Each has its bytes noted once, and counts
 * in proportion to how many of its messages are not dropped. */
#pragma once

#include "base/bitmap.h"

struct stretch {
    uint64_t last; /* it begins after the one before */
    uint64_t count;
    uint64_t bytes;
};

/* All zero knows of no message. */
struct sizes {
    VECTOR(struct stretch) stretches; /* these are durable */
    struct stretch open;              /* what has been measured after them */
    VECTOR(struct stretch) appended;  /* by this owner, and not yet measured */

    uint64_t refused_bytes; /* of the last batch, if it was refused only for want of room */
    uint64_t stored_bytes;  /* of `stretches` */
    uint64_t dropped;       /* the count of dropped messages when that was worked out */
};

/* For the journal's SIZE_NOTED. */
void sizes_add(struct sizes *sizes, struct stretch stretch, const struct bitmap *dropped);
/* Forgets the stretches that are dropped, and works the total out again if any message was. */
void sizes_update(struct sizes *sizes, const struct bitmap *dropped);
uint64_t sizes_stored_bytes(const struct sizes *sizes, const struct bitmap *dropped);
void sizes_free(struct sizes *sizes);

static inline uint64_t sizes_measured(const struct sizes *sizes)
{
    return greater(sizes->open.last,
                   sizes->stretches.count ? VECTOR_LAST(&sizes->stretches).last : 0);
}
