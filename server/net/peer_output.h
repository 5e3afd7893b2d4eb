/* Bounds the frames that wait for other nodes to read them. A peer that reads, however slowly, is
 * waited for: whatever makes those frames is held back instead. Closing a peer's connection is safe
 * but costly, because the peer counts as down, and what it has missed must be repaired. */
#pragma once

#include "server/net/connection.h"

void peer_output_init(struct network *network);
/* Call it after a send to a peer. */
void peer_output_sent(struct network *network);
/* Whether the connection must not be read for now. If so, a flush looks at it again in time. */
bool peer_output_holds_back(struct connection *connection);
/* Lets go of those that were held back, if there is room again. True if that has added to the
 * network's `changed`. */
bool peer_output_release(struct network *network);
/* Call it after a flush. It schedules a review if the frames are past their limit. */
void peer_output_review_if_needed(struct network *network);
