/* The blocks of one request to one broker, put together from rounds. Start it all zero. */
#pragma once

#include "base/vector.h"
#include "proto/peer.pb-c.h"
#include "sequencer/round.h"

struct block_batch {
    uint64_t log_id;
    size_t size;
    VECTOR(ProtobufCBinaryData) blocks;
    struct payloads payloads; /* one for each block */

    struct block share; /* the block that entries are being added to */
    struct buffer share_bytes;
};

/* Shares a round that has a payload. */
void block_batch_add_round(struct block_batch *batch, const struct round *round);
/* In seq_id order. */
void block_batch_add_entry(struct block_batch *batch, const struct round *round, uint64_t seq);

/* Points the request at the blocks, which last until block_batch_free(), and gives their payloads.
 */
const struct payloads *block_batch_attach(struct block_batch *batch, Wire__BrokerRequest *request);
void block_batch_free(struct block_batch *batch);
