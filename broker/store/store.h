/* The ordered map under a broker, as seen within one transaction. LMDB provides it on a real node
 * and memory does in the simulator. It checks nothing: the broker trusts no byte of it. */
#pragma once

#include "base/bytes.h"

enum store_result {
    STORE_OK,
    STORE_NONE,
    STORE_FAILED,
};

/* Valid until the transaction's next write, or its end. */
struct store_item {
    struct slice key;
    struct slice value;
};

/* Keys sort as by memcmp, the shorter first. */
static inline int key_compare(struct slice a, struct slice b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

enum {
    STORE_ITEMS_AHEAD = 320, /* the most that one read_ahead() or evict() is for */
};

struct store_txn {
    /* The first item at or after `key`, and the last at or before it. */
    enum store_result (*ceiling)(struct store_txn *, struct slice key, struct store_item *);
    enum store_result (*floor)(struct store_txn *, struct slice key, struct store_item *);
    /* The same as ceiling(), but only the item's key may be used. That saves a read of the disk. */
    enum store_result (*ceiling_key)(struct store_txn *, struct slice key, struct store_item *);
    /* The item that lies `places` from where a search for `key` ends, whatever its own key. It
     * is for the scrub alone. */
    enum store_result (*beside)(struct store_txn *, struct slice key, int places,
                                struct store_item *);
    /* Says that the values from `first` to `last` are about to be read: the start of each, up to
     * `bytes_each`, and about `bytes` in all. It is NULL if the store has no use for that. */
    void (*read_ahead)(struct store_txn *, struct slice first, struct slice last, size_t bytes_each,
                       size_t bytes);
    /* Says that the values from `first` to `last` will not be read soon. It may be NULL too. */
    void (*evict)(struct store_txn *, struct slice first, struct slice last);
    /* In a write transaction only. After STORE_FAILED from either, it must not be committed. */
    enum store_result (*put)(struct store_txn *, struct slice key, struct slice value);
    enum store_result (*remove)(struct store_txn *, struct slice key);
};
