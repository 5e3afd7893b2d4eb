#include "sequencer/parcel.h"

#include "proto/binary.h"

static void close_share(struct parcel *parcel)
{
    if (!parcel->share.held)
        return;
    block_write_header(parcel->share_bytes.data, &parcel->share);
    VECTOR_PUSH(&parcel->blocks, binary_of(buffer_slice(&parcel->share_bytes)));
    VECTOR_PUSH(&parcel->owned, parcel->share_bytes.data);
    parcel->share = (struct block){0};
    parcel->share_bytes = (struct buffer){0};
}

void parcel_add_round(struct parcel *parcel, const struct round *round)
{
    close_share(parcel);
    VECTOR_PUSH(&parcel->blocks, binary_of(buffer_slice(&round->bytes)));
    parcel->size += round->bytes.size;
}

void parcel_add_entry(struct parcel *parcel, const struct round *round, uint64_t seq)
{
    if (parcel->share.first != round->first || parcel->share.term != round->term) {
        close_share(parcel);
        parcel->share = (struct block){.log_id = parcel->log_id,
                                       .term = round->term,
                                       .first = round->first,
                                       .count = round->count};
        buffer_reserve(&parcel->share_bytes, round->bytes.size);
        parcel->share_bytes.size = BLOCK_HEADER_BYTES;
    }
    struct slice entry = round_entry(round, seq).whole;
    buffer_append(&parcel->share_bytes, entry.data, entry.size);
    parcel->share.held++;
    parcel->size += entry.size;
}

void parcel_attach(struct parcel *parcel, Wire__BrokerRequest *request)
{
    close_share(parcel);
    request->n_blocks = parcel->blocks.count;
    request->blocks = parcel->blocks.items;
}

void parcel_free(struct parcel *parcel)
{
    VECTOR_EACH (bytes, &parcel->owned)
        free(*bytes);
    VECTOR_FREE(&parcel->owned);
    VECTOR_FREE(&parcel->blocks);
    buffer_free(&parcel->share_bytes);
}
