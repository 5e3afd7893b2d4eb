/* What ends together with a connection: the requests that came on it, those that were forwarded for
 * it, and the clients' connections that depended on it. */
#include "cluster/state.h"

void disconnect_requests(struct node *node, struct inbound *connection, uint64_t client)
{
    struct request *request, *next;
    DL_FOREACH_SAFE (connection->requests, request, next) {
        if (client && request->client != client)
            continue;
        request_abandon(request);
        /* Its coordinator must end the wait, or it could take a message for nobody. */
        struct partition *partition =
            catalog_partition(&node->catalog, request->call.request->partition);
        if (partition)
            partition_wake(node, partition);
    }
}

void disconnect_forget(struct node *node, struct inbound *connection)
{
    disconnect_requests(node, connection, 0);
    VECTOR_EACH (peer, &connection->forwarded_to)
        peers_send(&node->peers, *peer, &PEER_FRAME(HUNG_UP, hung_up, connection->id));
    inbound_free(&node->requests, connection);
}

void disconnect_inbound(struct node *node, struct inbound *connection)
{
    if (connection->id == LOOPBACK)
        return;
    node->env.io.close(node->env.io.context, connection->id);
    disconnect_forget(node, connection);
}

void disconnect_peer(struct node *node, struct peer *peer, const char *why)
{
    if (peer->connection)
        node->env.io.close(node->env.io.context, peer->connection);
    if (peer->link.up) {
        bool expected = peer->report.leaving || !peer_serves(peer);
        env_log(&node->env, expected ? NODE_INFO : NODE_WARNING, "node %s is down: %s",
                peer->link.id, why);
        /* Requests that were forwarded to the peer may be lost. A client learns that it must send
         * them again from the closing of its connection. */
        struct inbound *connection, *next;
        HASH_ITER (hh, node->requests.connections, connection, next)
            if (inbound_has_forwarded_to(connection, peer))
                disconnect_inbound(node, connection);
    }
    peers_mark_down(&node->peers, peer);
}
