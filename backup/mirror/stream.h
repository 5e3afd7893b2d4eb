/* The feeds of one partition, from the source to its copy.
 *
 * A stream asks the copy where it stands, and then polls the source. Each poll tells the source
 * what the copy has, and brings the tail and the next changes. Messages are read in stretches, many
 * at a time, so distance delays them and does not slow them. After any failure the stream drops all
 * that is on its way, and asks the copy again. */
#pragma once

#include "backup/mirror/sites.h"
#include "base/vector.h"

/* What the streams of one queue have in common. */
struct stream_route {
    const char *source_name, *copy_name;
    uint64_t source_id, copy_id;
    uint64_t synced_version; /* of the source's record, which the copy's has */
    Wire__Follow__Handover handover;
};

struct relays {
    struct relay **items;
    size_t count;
    size_t capacity;
};

/* How far a copy has its source's two logs. */
struct standing {
    uint64_t tail, position;
};

/* Set the first three fields, and leave the rest zero. */
struct stream {
    struct sites *sites;
    const struct stream_route *route;
    uint32_t partition;

    /* What its pair may read. */
    Wire__CopyState copy;         /* as last answered; all zero before that */
    bool caught_up;               /* the copy is whole, and was a moment behind at the last poll */
    bool drained;                 /* at the last poll that asked for that */
    char problem[SENTENCE_BYTES]; /* why it last failed, until it has got further */

    enum {
        STREAM_RESTING,
        STREAM_ASKING_COPY,
        STREAM_BEGINNING,
        STREAM_FLOWING,
        STREAM_OVER, /* the copy has ended or is broken, and the source has been told */
    } stage;
    uint64_t resting_until_ms;
    struct client_call *call; /* of the second or third stage */
    Wire__ExportCursor cursor;
    struct standing began_at; /* where the copy stood when it was last asked */
    unsigned refusals;        /* how often the source has called that standing outdated */
    uint64_t replaces;        /* another copy at the site, which the source last said it knew */

    /* The source, as of the last poll. */
    struct client_call *poll;
    Wire__Follow__Handover polled_handover;
    bool poll_is_last;
    uint64_t poll_at_ms;
    Wire__Feed source;
    Wire__MirrorState lag;

    struct client_call *heartbeat;
    uint64_t heartbeat_at_ms;
    struct standing before_heartbeat;
    bool heartbeat_due;
    bool told_lag; /* the last heartbeat had some */

    struct relays messages; /* by their seq_ids */
    uint64_t read_through, sent_through;
    uint64_t stretch; /* how many seq_ids a read asks for */
    size_t window;    /* how many reads may be on their way */

    struct relays cut; /* at most one */

    struct relays changes;
    uint64_t read_position, sent_position;
    bool problem_is_hold;
    uint64_t held_since_ms; /* the next changes have waited so long for another queue; or 0 */
};

void stream_step(struct stream *self);
/* Abandons its calls. */
void stream_clear(struct stream *self);
