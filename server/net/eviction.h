/* Decides which clients to close when there are too many, or when they read too little. Closing is
 * always safe: a client connects again, repeats its requests, and gets the original answers. Peers
 * are left to peer_output.h. */
#pragma once

#include "server/net/connection.h"

void eviction_init(struct network *network);
/* Call it after accepting a connection. True if another had to be closed. */
bool eviction_make_way(struct network *network);
/* Call it after a send. It closes the clients with the most unread until the rest fits. */
void eviction_cap_output(struct network *network);
/* Call it after a flush. It schedules a review if the unread answers are past their limit. */
void eviction_review_if_needed(struct network *network);
/* Whether the client has so much to read that it should not be read itself. */
bool eviction_is_piled_up(const struct connection *connection);
