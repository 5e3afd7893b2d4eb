/* A stream's feeds on their way: messages, the rest of the cut, and changes. Each kind goes to the
 * copy in its own order. Any of these functions may make the stream start over. */
#pragma once

#include "backup/mirror/stream.h"

enum {
    MOST_READS = 24, /* of one stream, which is 240 MB a second over a round trip of 50 ms */
};

/* Takes over a poll that has brought changes. */
void stream_add_changes(struct stream *self, struct client_call *poll);
/* Hears the copy's answers, and frees the feeds that it has taken. */
void stream_retire_feeds(struct stream *self);

void stream_step_messages(struct stream *self);
void stream_step_cut(struct stream *self);
void stream_step_changes(struct stream *self);
