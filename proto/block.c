#include "proto/block.h"

#include "proto/block_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    CHECKSUM_BYTES = 8,
    IDENTITY_BYTES = 24,
    SHORT_BYTES = 256, /* XXH3 has no use for vector instructions up to here */
};

static uint64_t checksum_after(const uint8_t *at, size_t size)
{
#ifdef __x86_64__
    if (size > SHORT_BYTES && __builtin_cpu_supports("avx2"))
        return block_hash_avx2(at + CHECKSUM_BYTES, size - CHECKSUM_BYTES);
#endif
    return XXH3_64bits(at + CHECKSUM_BYTES, size - CHECKSUM_BYTES);
}

bool block_open(struct slice bytes, struct block *block)
{
    const uint8_t *at = bytes.data;
    if (bytes.size < BLOCK_HEADER_BYTES || load_le(at, 8) != checksum_after(at, BLOCK_HEADER_BYTES))
        return false;
    *block = (struct block){
        .log_id = load_le(at + 8, 8),
        .term = load_le(at + 16, 8),
        .first = load_le(at + 24, 8),
        .count = (uint32_t)load_le(at + 32, 4),
        .held = (uint32_t)load_le(at + 36, 4),
        .identity = XXH3_64bits(at + CHECKSUM_BYTES, IDENTITY_BYTES),
        .entries = {at + BLOCK_HEADER_BYTES, bytes.size - BLOCK_HEADER_BYTES},
    };
    return block->first > 0 && block->first < INT64_MAX && block->count > 0 &&
           block->count <= ROUND_MAX_ENTRIES && block->held <= block->count;
}

bool block_entry_intact(const struct block *block, const struct block_entry *entry)
{
    uint64_t expected = checksum_after(entry->whole.data, entry->whole.size) ^ block->identity;
    return load_le(entry->whole.data, 8) == expected;
}

bool block_intact(const struct block *block)
{
    struct block rest = *block;
    uint32_t seen = 0;
    uint32_t lowest = 0;
    for (struct block_entry entry; block_next(&rest, &entry); seen++) {
        if (entry.index < lowest || !block_entry_intact(block, &entry))
            return false;
        lowest = entry.index + 1;
    }
    return seen == block->held && rest.entries.size == 0;
}

void block_write_header(uint8_t *at, const struct block *block)
{
    store_le(at + 8, 8, block->log_id);
    store_le(at + 16, 8, block->term);
    store_le(at + 24, 8, block->first);
    store_le(at + 32, 4, block->count);
    store_le(at + 36, 4, block->held);
    store_le(at, 8, checksum_after(at, BLOCK_HEADER_BYTES));
}

void block_sign(uint8_t *bytes, size_t size, const struct block *block)
{
    block_write_header(bytes, block);
    uint64_t identity = XXH3_64bits(bytes + CHECKSUM_BYTES, IDENTITY_BYTES);
    for (uint8_t *at = bytes + BLOCK_HEADER_BYTES; at < bytes + size;) {
        size_t entry_size = block_entry_at(at).whole.size;
        store_le(at, 8, checksum_after(at, entry_size) ^ identity);
        at += entry_size;
    }
}
