/* The blocks of one request to one broker, put together from rounds. Start it all zero. */
#ifndef SHARDQ_SEQUENCER_PARCEL_H
#define SHARDQ_SEQUENCER_PARCEL_H

#include "base/vector.h"
#include "proto/peer.pb-c.h"
#include "sequencer/round.h"

struct parcel {
    uint64_t log_id;
    size_t size;
    VECTOR(ProtobufCBinaryData) blocks;
    VECTOR(void *) owned;

    struct block share; /* the block that entries are being added to */
    struct buffer share_bytes;
};

/* Borrows a round that is `whole`. */
void parcel_add_round(struct parcel *parcel, const struct round *round);
/* In seq_id order. */
void parcel_add_entry(struct parcel *parcel, const struct round *round, uint64_t seq);

/* Points the request at the blocks, which last until parcel_free(). */
void parcel_attach(struct parcel *parcel, Wire__BrokerRequest *request);
void parcel_free(struct parcel *parcel);

#endif
