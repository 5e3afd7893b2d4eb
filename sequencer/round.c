#include "sequencer/round.h"

#include "base/memory.h"

struct round *round_create(const struct block *block)
{
    struct round *round = NEW(struct round);
    round->term = block->term;
    round->first = block->first;
    round->count = block->count;
    round->last = block_last(block);
    round->offsets = memory_zeroed(block->count, sizeof(uint32_t));
    buffer_reserve(&round->bytes, BLOCK_HEADER_BYTES + block->entries.size);
    round->bytes.size = BLOCK_HEADER_BYTES;
    return round;
}

void round_free(struct round *round)
{
    buffer_free(&round->bytes);
    free(round->offsets);
    free(round);
}

void round_absorb(struct round *round, struct block block)
{
    if (block.term != round->term || block.first != round->first || block.count != round->count)
        return;
    for (struct block_entry entry; block_next(&block, &entry);) {
        if (round->offsets[entry.index] || !block_entry_intact(&block, &entry))
            continue;
        round->offsets[entry.index] = (uint32_t)round->bytes.size;
        round->held++;
        buffer_append(&round->bytes, entry.whole.data, entry.whole.size);
    }
}
