/* A block is some of one round's entries: a broker's share, as it is sent and stored.
 *
 *   header: checksum 8 | log id 8 | term 8 | first seq_id 8 | round's count 4 | entries here 4
 *   entry:  checksum 8 | index in the round 2 | size * 2 + ends_batch 3 | bytes
 *
 * Integers are little-endian, and entries are in order. An entry's checksum covers its bytes and
 * its identity, so it travels unchanged from the sequencer to every reader, in any block. */
#pragma once

#include "base/bytes.h"

enum {
    BLOCK_HEADER_BYTES = 40,
    ENTRY_HEADER_BYTES = 13,
    ENTRY_MAX_BYTES = (1 << 23) - 1,
    ROUND_MAX_ENTRIES = 1 << 14,
};

enum log_kind {
    LOG_MESSAGES,
    LOG_JOURNAL,
    LOG_KINDS,
};

static inline uint64_t log_id_of(uint64_t partition, uint32_t kind)
{
    return partition * LOG_KINDS + kind;
}

struct block {
    uint64_t log_id;
    uint64_t term;
    uint64_t first;
    uint32_t count;
    uint32_t held;
    uint64_t identity;    /* what entries' checksums take from the header */
    struct slice entries; /* those that block_next() has yet to give */
};

struct block_entry {
    uint32_t index;
    bool ends_batch;
    struct slice whole; /* with its header */
};

static inline uint64_t block_last(const struct block *block)
{
    return block->first + block->count - 1;
}

/* False if the header is damaged. The entries are not looked at. */
bool block_open(struct slice bytes, struct block *block);
/* Whether every entry is there and right. */
bool block_intact(const struct block *block);
bool block_entry_intact(const struct block *block, const struct block_entry *entry);

static inline struct block_entry block_entry_at(const uint8_t *at)
{
    uint64_t size_and_mark = load_le(at + 10, 3);
    return (struct block_entry){(uint32_t)load_le(at + 8, 2),
                                size_and_mark & 1,
                                {at, ENTRY_HEADER_BYTES + (size_and_mark >> 1)}};
}

/* False at the end, and where damage leaves no next entry. It stays within the block. */
static inline bool block_next(struct block *block, struct block_entry *entry)
{
    if (block->entries.size < ENTRY_HEADER_BYTES)
        return false;
    *entry = block_entry_at(block->entries.data);
    if (entry->whole.size > block->entries.size || entry->index >= block->count)
        return false;
    block->entries.data += entry->whole.size;
    block->entries.size -= entry->whole.size;
    return true;
}

static inline void block_write_entry_header(uint8_t *at, uint32_t index, size_t size, bool ends)
{
    store_le(at + 8, 2, index);
    store_le(at + 10, 3, size * 2 + ends);
}

void block_write_header(uint8_t *at, const struct block *block);
/* Finishes a new round in place: writes its header and its entries' checksums. */
void block_sign(uint8_t *bytes, size_t size, const struct block *block);
