/* A stream's calls to its two sites, and what it learns from their answers. */
#pragma once

#include "backup/mirror/relay.h"
#include "backup/mirror/stream.h"

Wire__Follow stream_follow_of(const struct stream *self, Wire__Follow__Step step);
/* The request tells the source where the copy stands. */
struct client_call *stream_call_source(struct stream *self, Wire__Follow follow);
/* With no feed, it only asks that. */
struct client_call *stream_call_copy(struct stream *self, Wire__Feed *feed);
/* Sends the copy the feed that the relay has read. */
void stream_pass_on(struct stream *self, struct relay *relay);

/* Drops all that is on its way, and asks the copy anew after the rest. */
void stream_start_over(struct stream *self, uint64_t rest_ms);

/* The answer of a call that has succeeded, or else NULL. If it has failed, the stream starts over.
 */
const Wire__Response *stream_answer_of(struct stream *self, const struct client_call *call,
                                       const char *site);
/* Learns where the copy stands. False unless the call has succeeded. */
bool stream_hear_copy(struct stream *self, const struct client_call *call);

/* Whether the copy's record has all the groups that the feed may name. */
static inline bool stream_record_allows(const struct stream *self, const Wire__Feed *feed)
{
    return feed->queue_version <= self->route->synced_version;
}
