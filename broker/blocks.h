/* Finding blocks in a store that may be damaged, and choosing among their entries. */
#pragma once

#include "base/bitmap.h"
#include "broker/keys.h"
#include "broker/task.h"

struct stored_block {
    struct block_place place;
    struct slice bytes;
    bool opened; /* false if its header is damaged */
    struct block block;
};

/* Reads an item as a block. Returns false if its key is no block's, or is not the one that its
 * header names. Either means that the store's structure is damaged. */
bool stored_block_open(struct store_item item, struct stored_block *found);

/* The first block of that log at or after `place`, in any term. */
bool blocks_from(struct broker_task *task, struct block_place place, struct stored_block *found);
/* Only where that block is, which does not need the disk to read it. */
bool blocks_place_from(struct broker_task *task, struct block_place place,
                       struct block_place *found);

bool blocks_put(struct broker_task *task, struct block_place place, struct slice bytes);
bool blocks_remove(struct broker_task *task, struct block_place place);

/* The first seq_id of the stored round that may hold `place`, or `place.first` if there is none. */
uint64_t blocks_round_start(struct broker_task *task, struct block_place place);

/* The next block, opened or not, that overlaps the request's selection. Start `*cursor` at 0. */
bool blocks_next_selected(struct broker_task *task, uint64_t *cursor, struct stored_block *found);

/* Says that these of the selection's blocks are about to be read, up to `bytes_each` of each. */
void blocks_read_ahead(struct broker_task *task, struct range seqs, size_t bytes_each);

bool selection_valid(const Wire__Selection *selection);

static inline bool selection_in_range(const Wire__Selection *selection, uint64_t seq)
{
    return seq >= selection->first && seq <= selection->last;
}

static inline bool selection_in_shards(const Wire__Selection *selection, uint64_t seq)
{
    if (!selection->shard_bits.len)
        return true;
    uint32_t shard =
        (selection->first_shard + (uint32_t)(seq % selection->width)) % selection->shards;
    return selection->shard_bits.data[shard / 8] >> shard % 8 & 1;
}

/* Copies a block into the arena, without those entries in the selection's range that belong to
 * other shards. With `only`, it also leaves out those that are not in that set. */
struct slice blocks_filter(struct broker_task *task, const struct stored_block *found,
                           const struct bitmap *only);
/* How large that copy would be. */
size_t blocks_filtered_size(const struct broker_task *task, const struct stored_block *found,
                            const struct bitmap *only);

/* Stores what blocks_filter() has kept of a block in its place, or removes it if that is nothing.
 */
bool blocks_shrink(struct broker_task *task, const struct stored_block *found, struct slice kept);
