/* A broker's store in memory: a sorted array that is its own transaction, so a write counts at
 * once. A bit flipped in a key leaves the item where it is, out of order, as in a B-tree's page. */
#pragma once

#include "base/vector.h"
#include "broker/store/store.h"

/* Tests may change the bytes in place, to damage them. */
struct memory_item {
    uint8_t *key;
    size_t key_size;
    uint8_t *value;
    size_t value_size;
};

struct memory_store {
    struct store_txn txn; /* pass &store->txn to the broker */
    VECTOR(struct memory_item) items;
    size_t bytes;    /* of all keys and values */
    uint64_t writes; /* puts and removes so far */
    bool failing;    /* every operation gives STORE_FAILED */
};

struct memory_store *memory_store_create(void);
void memory_store_destroy(struct memory_store *store);
