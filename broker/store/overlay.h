/* The writes that the store has made since its last LMDB commit. They lie over LMDB's tree until
 * they are folded into it. An overlay is a value: a copy shares the bytes of the writes that it
 * has, and does not see later ones. Only one copy may be added to.
 *
 *   write: key's size 2 | value's size + 1, or 0 for a removal 4 | key | value
 *
 * The same bytes are what the write-ahead file holds. */
#pragma once

#include "proto/payload.h"

enum {
    OVERLAY_BYTES = 1 << 20,
    OVERLAY_KEYS = 1024,
};

struct overlay_write {
    struct slice key;
    struct slice value;
    bool removes;
};

/* It is empty if its first four fields are zero. */
struct overlay {
    struct payload *memory; /* has the writes in the order in which they were made */
    size_t size;
    size_t freed_bytes; /* of the tree's values that it removes, as far as its writer has noted */
    size_t count;
    uint32_t offsets[OVERLAY_KEYS]; /* of each key's last write, in the order of the keys */
};

/* `to` is overwritten, and must be freed. */
void overlay_copy(struct overlay *to, const struct overlay *from);
/* It is empty afterwards. */
void overlay_free(struct overlay *overlay);

/* False if it has no room, and is as it was. */
bool overlay_add(struct overlay *overlay, struct overlay_write write);
/* Adds the writes that overlay_since() gave. False if they are malformed, or do not fit. */
bool overlay_add_encoded(struct overlay *overlay, struct slice encoded);
/* The writes that were added after the overlay had that size. */
struct slice overlay_since(const struct overlay *overlay, size_t size);

/* The index of the first key at or after this one, or the count. */
size_t overlay_search(const struct overlay *overlay, struct slice key);
struct overlay_write overlay_at(const struct overlay *overlay, size_t index);
