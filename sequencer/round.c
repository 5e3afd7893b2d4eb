#include "sequencer/round.h"

#include "base/invariant.h"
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
    if (round->payload)
        payload_release(round->payload);
    else
        buffer_free(&round->bytes);
    free(round->offsets);
    free(round);
}

void round_absorb(struct round *round, struct block block)
{
    if (block.term != round->term || block.first != round->first || block.count != round->count)
        return;
    /* A round's first block is copied in one piece, which brings it into this core's cache, where
     * checking it is cheap. A damaged entry then takes up room, but gets no offset. */
    bool copied = round->bytes.size == BLOCK_HEADER_BYTES;
    if (copied) {
        buffer_append(&round->bytes, block.entries.data, block.entries.size);
        block.entries.data = round->bytes.data + BLOCK_HEADER_BYTES;
    }
    for (struct block_entry entry; block_next(&block, &entry);) {
        if (round->offsets[entry.index] || !block_entry_intact(&block, &entry))
            continue;
        INVARIANT(!round->payload);
        round->offsets[entry.index] =
            (uint32_t)(copied ? (size_t)(entry.whole.data - round->bytes.data) : round->bytes.size);
        round->held++;
        if (!copied)
            buffer_append(&round->bytes, entry.whole.data, entry.whole.size);
    }
}
