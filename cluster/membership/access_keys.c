/* The access keys that a node holds, and what becomes of its connections when they change. */
#include "cluster/state.h"

const struct access_keys *node_keys(const struct node *node)
{
    return node->env.keys;
}

bool node_admit(struct node *node, uint64_t connection, const char *key_id)
{
    const struct access_key *key =
        node->env.keys ? access_find(node->env.keys, slice_of_text(key_id)) : NULL;
    if (key)
        inbound_ensure(&node->requests, connection)->key = key;
    return key != NULL;
}

/* Moves on to the same key in the new set. False if it has gone or changed. */
static bool follow_key(const struct node *node, const struct access_key **key)
{
    const struct access_key *old = *key;
    *key = old ? access_find_mark(node->env.keys, old->mark) : NULL;
    return !old || (*key && access_same(old, *key));
}

void node_set_keys(struct node *node, struct instant now, const struct access_keys *keys)
{
    node->env.now = now;
    node->env.keys = keys;
    struct inbound *connection, *next;
    HASH_ITER (hh, node->requests.connections, connection, next)
        if (!follow_key(node, &connection->key) || (connection->established && !connection->key))
            disconnect_inbound(node, connection);
    EACH_PEER (peer, &node->peers)
        if (!follow_key(node, &peer->key))
            disconnect_peer(node, peer, "the member key has changed");
}
