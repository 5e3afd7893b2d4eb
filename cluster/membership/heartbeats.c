/* Dialling the other nodes, and the heartbeats that say who is up. Every node dials every other,
 * and sends it its own report ten times a second. The reply carries the peer's report. A peer that
 * has sent nothing for SILENCE_MS is disconnected, and dialled again. */
#include "cluster/state.h"

enum {
    /* A heartbeat's interval, a pause of this node that is too short to be noticed (see
     * env_paused_ms()), and one more interval for a peer that is short of CPU. */
    SILENCE_MS = 4 * HEARTBEAT_MS,
    DIAL_MS = 800, /* for a look-up of its name, and the round trips of TCP and TLS */
};

static void send_report(struct node *node, uint64_t connection, Wire__PeerFrame__KindCase kind)
{
    Wire__PeerFrame frame = PEER_FRAME(HEARTBEAT, heartbeat, &node->peers.self->report);
    frame.kind_case = kind; /* `heartbeat` is in a union with `heartbeat_reply` */
    node->peers.self->report.number++;
    node->peers.self->report.wall_ms = node->env.now.wall_ms;
    node->peers.self->report.writes = node->peers.self->store.writes;
    env_send(&node->env, connection, &frame.base);
}

void heartbeats_send_to(struct node *node, struct peer *peer)
{
    if (!peer->unanswered_heartbeats++)
        peer->asked_at_wall_ms = node->env.now.wall_ms;
    send_report(node, peer->connection, WIRE__PEER_FRAME__KIND_HEARTBEAT);
}

static void take_report(struct node *node, struct peer *peer, const Wire__Report *report,
                        struct arena *arena)
{
    if (peers_take_report(&node->peers, peer, report, arena) && report->epoch > node->catalog.epoch)
        metadata_client_poll_soon(&node->metadata);
}

void heartbeats_take_reply(struct node *node, struct peer *peer, const Wire__Report *report,
                           struct arena *arena)
{
    if (!old_copies_admit(&node->env, peer, report, peer->connection)) {
        disconnect_peer(node, peer, "its store is an old copy");
        return;
    }
    if (!peer->link.up)
        env_log(&node->env, NODE_INFO, "node %s is up", peer->link.id);
    peers_mark_up(&node->peers, peer);
    peer->unanswered_heartbeats -= peer->unanswered_heartbeats > 0;
    peer->replying_incarnation = report->incarnation;
    clocks_hear(&node->clocks, peer, report->wall_ms);
    take_report(node, peer, report, arena);
}

/* A process whose id a later one has taken gets no answer. Otherwise it could go on writing to a
 * quorum that also has its successor in it. */
void heartbeats_take(struct node *node, struct inbound *connection, const Wire__Report *report,
                     struct arena *arena)
{
    struct peer *peer = connection->peer;
    if ((peer->record && report->incarnation < peer->record->incarnation) ||
        !old_copies_admit(&node->env, peer, report, connection->id)) {
        disconnect_inbound(node, connection);
        return;
    }
    connection->incarnation = report->incarnation;
    take_report(node, peer, report, arena);
    send_report(node, connection->id, WIRE__PEER_FRAME__KIND_HEARTBEAT_REPLY);
}

void heartbeats_step(struct node *node)
{
    /* Time in which this node did not run says nothing about the others. */
    uint64_t paused_ms = env_paused_ms(&node->env);
    EACH_PEER (peer, &node->peers) {
        peer->heard_at_ms = lesser(node->env.now.steady_ms, peer->heard_at_ms + paused_ms);
        uint64_t allowed_ms = peer->link.up ? SILENCE_MS : DIAL_MS;
        if (peer->connection && env_due(&node->env, peer->heard_at_ms + allowed_ms))
            disconnect_peer(node, peer, "it is silent");
        bool wanted = !peer->link.local && peer->record && !peer_is_retired(peer);
        if (wanted && !peer->connection && env_due(&node->env, peer->dial_at_ms)) {
            peer->connection = node->env.io.dial(node->env.io.context, peer->record->address);
            peer->heard_at_ms = node->env.now.steady_ms;
            handshake_begin(node, peer);
        }
    }
}

void heartbeats_send(struct node *node)
{
    if (node->env.config.standalone ||
        (!env_due(&node->env, node->peers.heartbeat_at_ms) && !node->peers.report_urgent))
        return;
    node->peers.report_urgent = false;
    node->peers.heartbeat_at_ms = node->env.now.steady_ms + HEARTBEAT_MS;
    env_due(&node->env, node->peers.heartbeat_at_ms);
    peers_count_requests(&node->peers);
    EACH_PEER (peer, &node->peers)
        if (peer->established)
            heartbeats_send_to(node, peer);
}
