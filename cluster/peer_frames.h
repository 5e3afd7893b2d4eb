/* Hands each frame from another node to the part that it is for. proto/peer.proto has the kinds. */
#ifndef SHARDQ_CLUSTER_PEER_FRAMES_H
#define SHARDQ_CLUSTER_PEER_FRAMES_H

#include "cluster/state.h"

/* Replies come on the connection that this node dialled, and requests on the one that the peer did.
 */
void peer_frames_take_reply(struct node *node, struct peer *peer, struct slice message);
void peer_frames_take_request(struct node *node, struct inbound *connection, struct slice message);

#endif
