/* Cuts what a socket delivers into frames. Whole frames are handed on from where they were read, in
 * a scratch buffer that all connections share. Only an unfinished frame takes memory of its own,
 * from a pool.
 *
 * While the pool is less than half used, a frame gets all its room at once, and is read straight
 * into that. After that it gets a small multiple of what has really arrived, so that announcing
 * frames cannot use the pool up. When it is used up, reads are sips, and frames larger than a sip
 * wait. Two at a time go on regardless: any one, so that they cannot all wait for each other, and
 * one whose rest is in the socket already. */
#ifndef SHARDQ_SERVER_NET_INBOX_H
#define SHARDQ_SERVER_NET_INBOX_H

#include "base/bytes.h"
#include "security/tls/channel.h"

enum {
    INBOX_SCRATCH_BYTES = 256 << 10,
    INBOX_SIP_BYTES = 512, /* with TLS, a record */
};

/* All zero but for the limit, at first. */
struct inbox_pool {
    size_t limit_bytes, held_bytes;
    const struct inbox *finisher, *sprinter; /* the two, which are not among held_bytes */
    uint8_t scratch[INBOX_SCRATCH_BYTES];
};

/* The first three are the user's to set, and may change between frames. */
struct inbox {
    struct inbox_pool *pool;
    size_t most_bytes; /* of a frame's message */
    bool exempt;       /* it takes nothing from the pool, and never waits */

    bool waited;              /* this frame gets all its room next, so that it waits only once */
    bool lent;                /* `unfinished` is whole, and was the last frame handed on */
    struct buffer unfinished; /* the start of a frame, with its prefix */
    struct slice unread;      /* within the scratch buffer */
    size_t counted_bytes;     /* of the pool's held_bytes */
};

/* Before each read. If false, ask again when another inbox may have finished a frame or gone. */
bool inbox_make_room(struct inbox *inbox, const struct channel *channel);

/* One read, with readv()'s result. `more` is set if it filled all the room that it had. Then call
 * inbox_next() until it returns something other than a frame. */
long inbox_read(struct inbox *inbox, struct channel *channel, bool *more);

enum inbox_result {
    INBOX_FRAME, /* `message` is valid until the next call */
    INBOX_EMPTY,
    INBOX_TOO_LARGE, /* the next frame would be above `most_bytes` */
};

enum inbox_result inbox_next(struct inbox *inbox, struct slice *message);

void inbox_free(struct inbox *inbox);

#endif
