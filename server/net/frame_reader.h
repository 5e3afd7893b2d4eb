/* Cuts what a socket delivers into frames. A frame that arrives whole is handed on from where it
 * was read, in a scratch buffer that all connections share. Only an unfinished frame takes memory
 * of its own, and it takes that from a bounded pool:
 *
 * - While the pool is less than half used, a frame gets all its memory at once, and is read
 *   straight into that.
 * - After that, it gets a small multiple of what has really arrived. So clients cannot use the pool
 *   up by announcing large frames that they never send.
 * - Once the pool is used up, each read takes only READER_SMALL_READ_BYTES, and a frame larger than
 *   that waits for memory. Small requests, such as acks, therefore still get through.
 *
 * Two frames at a time may go past the limit. One is any frame, because otherwise unfinished frames
 * could hold the whole pool and wait for each other for ever. The other must already be complete in
 * the socket's buffer, so that a slow sender in the first place does not hold everyone up. */
#pragma once

#include "proto/frame.h"
#include "security/tls/channel.h"
#include "server/net/codec.h"

enum {
    READER_SCRATCH_BYTES = 256 << 10,
    READER_SMALL_READ_BYTES = 512, /* with TLS, a small read is one record instead */
};

/* The memory that one listener's readers share. Set the first two fields, and zero the rest. */
struct reader_pool {
    const struct codec *codec;
    size_t limit_bytes;
    size_t held_bytes;
    bool full; /* its user has no room for large frames, so those that need memory wait */
    /* The two readers that may go past the limit. Their bytes are not among held_bytes. */
    const struct frame_reader *overdraft, *overdraft_arrived;
    uint8_t scratch[READER_SCRATCH_BYTES];
};

/* The caller sets the first three fields, and may change the second and third between frames. */
struct frame_reader {
    struct reader_pool *pool;
    size_t max_message_bytes;
    bool exempt; /* it takes nothing from the pool, and never waits */

    bool waited;              /* this frame gets all its room next, so that it waits only once */
    bool lent;                /* the frame is complete, and the caller is still using it */
    bool last_was_large;      /* so the next is likely to be, and little is read into the scratch */
    struct payload *large;    /* a large frame that is lent, which the caller may go on holding */
    struct buffer unfinished; /* the start of a frame, with its prefix */
    struct slice unread;      /* what is left of the last read, in the scratch buffer */
    size_t counted_bytes;     /* its part of the pool's held_bytes */
};

/* Call it before each read. False means that the frame must wait for memory: ask again once another
 * reader has finished a frame or been freed. */
bool frame_reader_make_room(struct frame_reader *reader, const struct channel *channel);

/* Reads once, and returns what readv() does. `more` is set if the read filled all its room. The
 * caller must then call frame_reader_next() until that returns something other than a frame,
 * because the next reader overwrites the scratch buffer. */
long frame_reader_read(struct frame_reader *reader, struct channel *channel, bool *more);

enum reader_result {
    READER_FRAME, /* `message` is valid until the next call */
    READER_EMPTY,
    READER_TOO_LARGE, /* the next frame would be above `max_message_bytes` */
};

enum reader_result frame_reader_next(struct frame_reader *reader, struct slice *message);

void frame_reader_free(struct frame_reader *reader);
