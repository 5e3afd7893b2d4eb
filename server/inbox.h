/* Cuts what a socket delivers into frames. Whole frames are handed on from where they were read, in
 * a scratch buffer that all connections share. Only an unfinished frame takes memory of its own,
 * and no more than a small multiple of what has really arrived. */
#ifndef SHARDQ_SERVER_INBOX_H
#define SHARDQ_SERVER_INBOX_H

#include "base/bytes.h"
#include "tls/channel.h"

enum {
    INBOX_SCRATCH_BYTES = 256 << 10
};

/* All zero is an empty inbox. */
struct inbox {
    struct buffer unfinished; /* the start of a frame, with its prefix */
    struct slice unread;      /* within the scratch buffer */
    bool lent;                /* `unfinished` is whole, and was the last frame handed on */
};

/* One read, with readv()'s result. `more` is set if it filled all the room that it had. Then call
 * inbox_next() until it returns something other than a frame. */
long inbox_read(struct inbox *inbox, struct channel *channel, uint8_t scratch[INBOX_SCRATCH_BYTES],
                bool *more);

enum inbox_result {
    INBOX_FRAME, /* `message` is valid until the next call */
    INBOX_EMPTY,
    INBOX_TOO_LARGE, /* the next frame would be above LIMIT_FRAME_BYTES */
};

enum inbox_result inbox_next(struct inbox *inbox, struct slice *message);

/* The size that the unfinished frame will have, as far as is known. */
size_t inbox_expected_bytes(const struct inbox *inbox);

void inbox_free(struct inbox *inbox);

#endif
