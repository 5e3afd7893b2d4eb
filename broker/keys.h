/* The store's keys. Numbers are big-endian, so that keys sort by them.
 *
 *   'a' partition                           -> a record
 *   'b' log id | term | round's first seq_id -> a block
 */
#pragma once

#include "base/invariant.h"
#include "broker/store/store.h"

enum {
    RECORD_KEY_BYTES = 9,
    BLOCK_KEY_BYTES = 25,
};

struct store_key {
    uint8_t bytes[BLOCK_KEY_BYTES];
    size_t size;
};

/* Where a block is. */
struct block_place {
    uint64_t log_id;
    uint64_t term;
    uint64_t first;
};

static inline void key_add(struct store_key *key, uint64_t number)
{
    INVARIANT(key->size + 8 <= sizeof(key->bytes));
    store_le(key->bytes + key->size, 8, __builtin_bswap64(number));
    key->size += 8;
}

static inline uint64_t key_number(struct slice key, size_t index)
{
    INVARIANT(key.size >= 1 + 8 * (index + 1));
    return __builtin_bswap64(load_le(key.data + 1 + 8 * index, 8));
}

static inline struct slice key_slice(const struct store_key *key)
{
    return (struct slice){key->bytes, key->size};
}

static inline struct store_key record_key(uint64_t partition)
{
    struct store_key key = {{'a'}, 1};
    key_add(&key, partition);
    return key;
}

static inline struct store_key block_key(struct block_place place)
{
    struct store_key key = {{'b'}, 1};
    key_add(&key, place.log_id);
    key_add(&key, place.term);
    key_add(&key, place.first);
    return key;
}

static inline bool key_is_record(struct slice key)
{
    return key.size == RECORD_KEY_BYTES && key.data[0] == 'a';
}

static inline bool key_is_block(struct slice key)
{
    return key.size == BLOCK_KEY_BYTES && key.data[0] == 'b';
}

static inline struct block_place key_place(struct slice key)
{
    return (struct block_place){key_number(key, 0), key_number(key, 1), key_number(key, 2)};
}
