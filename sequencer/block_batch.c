#include "sequencer/block_batch.h"

#include "proto/binary.h"

static void add_block(struct block_batch *batch, struct payload *payload)
{
    VECTOR_PUSH(&batch->blocks, binary_of(buffer_slice(&payload->bytes)));
    VECTOR_PUSH(&batch->payloads, payload);
}

static void close_share(struct block_batch *batch)
{
    if (!batch->share.held)
        return;
    block_write_header(batch->share_bytes.data, &batch->share);
    /* The share was given room for its whole round, and may now be held for long. */
    struct buffer *bytes = &batch->share_bytes;
    bytes->data = memory_resize(bytes->data, bytes->size);
    bytes->capacity = bytes->size;
    add_block(batch, memory_must(payload_adopt(bytes)));
    batch->share = (struct block){0};
}

void block_batch_add_round(struct block_batch *batch, const struct round *round)
{
    close_share(batch);
    add_block(batch, payload_hold(round->payload));
    batch->size += round->bytes.size;
}

void block_batch_add_entry(struct block_batch *batch, const struct round *round, uint64_t seq)
{
    if (batch->share.first != round->first || batch->share.term != round->term) {
        close_share(batch);
        batch->share = (struct block){.log_id = batch->log_id,
                                      .term = round->term,
                                      .first = round->first,
                                      .count = round->count};
        buffer_reserve(&batch->share_bytes, round->bytes.size);
        batch->share_bytes.size = BLOCK_HEADER_BYTES;
    }
    struct slice entry = round_entry(round, seq).whole;
    buffer_append(&batch->share_bytes, entry.data, entry.size);
    batch->share.held++;
    batch->size += entry.size;
}

const struct payloads *block_batch_attach(struct block_batch *batch, Wire__BrokerRequest *request)
{
    close_share(batch);
    request->n_blocks = batch->blocks.count;
    request->blocks = batch->blocks.items;
    return &batch->payloads;
}

void block_batch_free(struct block_batch *batch)
{
    payloads_release(&batch->payloads);
    VECTOR_FREE(&batch->blocks);
    buffer_free(&batch->share_bytes);
}
