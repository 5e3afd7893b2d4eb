#include "cluster/peer_frames.h"

#include "cluster/requests/handlers.h"
#include "cluster/survey.h"

static void take_broker_reply(struct node *node, struct peer *peer, const Wire__BrokerReply *reply)
{
    peer->link.unanswered_bytes -= lesser(peer->link.unanswered_bytes, reply->block_bytes);
    if (peer->link.up && peer->replying_incarnation == peer->store.incarnation)
        old_copies_hear(peer, reply->store_writes, true);
    node->env.counters.stale_term +=
        reply->result == WIRE__BROKER_REPLY__RESULT__SEALED && reply->sealed_term > reply->term;
    if (reply->op == WIRE__BROKER_REQUEST__OP__START && peer == node->peers.self)
        join_store_started(node, reply);
    else
        partition_replied(node, peer, reply);
}

void peer_frames_take_reply(struct node *node, struct peer *peer, struct slice message)
{
    peer->heard_at_ms = node->env.now.steady_ms;
    if (!peer->established && !peer->link.local) {
        if (handshake_answered(node, peer, message))
            heartbeats_send_to(node, peer);
        return;
    }
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        arena_decode(&arena, &wire__peer_frame__descriptor, message.data, message.size);
    if (!frame) {
        disconnect_peer(node, peer, "it sent a malformed frame");
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HEARTBEAT_REPLY) {
        heartbeats_take_reply(node, peer, frame->heartbeat_reply, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_BROKER_REPLY) {
        take_broker_reply(node, peer, frame->broker_reply);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_OUTDATED) {
        old_copies_found(&node->env, peer);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_STATS) {
        survey_take(node, peer, frame->stats, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}

void peer_frames_take_request(struct node *node, struct inbound *connection, struct slice message)
{
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        arena_decode(&arena, &wire__peer_frame__descriptor, message.data, message.size);
    if (!frame) {
        disconnect_inbound(node, connection);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_BROKER_REQUEST) {
        if (connection->incarnation &&
            connection->incarnation == connection->peer->store.incarnation)
            old_copies_hear(connection->peer, frame->broker_request->sender_writes, false);
        disk_jobs_start(node, connection->id, frame->broker_request, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HEARTBEAT) {
        heartbeats_take(node, connection, frame->heartbeat, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_OUTDATED) {
        old_copies_found(&node->env, connection->peer);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_REQUEST) {
        dispatch_request(node, connection, frame->request, binary_slice(frame->request->message));
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_SURVEY) {
        survey_answer(node, connection->id);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HUNG_UP) {
        disconnect_requests(node, connection, frame->hung_up);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE && connection->id == LOOPBACK) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}
