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

bool round_share(struct round *round, struct block block, struct payload *payload)
{
    INVARIANT(!round->held && !round->bytes.data && block.count == round->count);
    uint32_t index = 0;
    for (struct block_entry entry;
         block_next(&block, &entry) && entry.index == index && block_entry_intact(&block, &entry);)
        round->offsets[index++] = (uint32_t)(entry.whole.data - payload->bytes.data);
    if (index < round->count) {
        memset(round->offsets, 0, index * sizeof(*round->offsets));
        return false;
    }
    round->held = round->count;
    round->bytes = payload->bytes;
    round->payload = payload_hold(payload);
    return true;
}

void round_absorb(struct round *round, struct block block)
{
    if (block.term != round->term || block.first != round->first || block.count != round->count)
        return;
    if (!round->bytes.size) {
        buffer_reserve(&round->bytes, BLOCK_HEADER_BYTES + block.entries.size);
        round->bytes.size = BLOCK_HEADER_BYTES;
    }
    for (struct block_entry entry; block_next(&block, &entry);) {
        if (round->offsets[entry.index] || !block_entry_intact(&block, &entry))
            continue;
        INVARIANT(!round->payload);
        round->offsets[entry.index] = (uint32_t)round->bytes.size;
        round->held++;
        buffer_append(&round->bytes, entry.whole.data, entry.whole.size);
    }
}
