/* Connections to the other nodes. A peer is up while it answers on the connection that this node
 * dialled, which proves both directions. Being down only ever decides when to act. */
#include "cluster/state.h"

#include <stdio.h>

enum {
    SILENCE_MS = 800,
    REDIAL_MIN_MS = 20,
    REDIAL_MAX_MS = 500,
};

struct peer *peer_find(const struct node *node, const char *id)
{
    VECTOR_EACH (peer, &node->peers)
        if (strcmp((*peer)->link.id, id) == 0)
            return *peer;
    return NULL;
}

struct peer *peer_ensure(struct node *node, const char *id)
{
    struct peer *peer = peer_find(node, id);
    if (peer)
        return peer;
    peer = NEW(struct peer);
    snprintf(peer->link.id, sizeof(peer->link.id), "%s", id);
    peer->link.generation = 1;
    peer->changed_at_ms = node->now.steady_ms;
    wire__report__init(&peer->report);
    size_t index = 0;
    while (index < node->peers.count && strcmp(node->peers.items[index]->link.id, id) < 0)
        index++;
    VECTOR_INSERT(&node->peers, index, peer);
    return peer;
}

struct peer *peer_on(const struct node *node, uint64_t connection)
{
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->connection == connection)
            return *peer;
    return NULL;
}

/* Sends them, or drops them if there is no connection. */
static void release_withheld(struct node *node, struct peer *peer)
{
    VECTOR_EACH (frame, &peer->withheld) {
        if (peer->connection)
            node->io.send(node->io.context, peer->connection, *frame);
        else
            free(*frame);
    }
    VECTOR_FREE(&peer->withheld);
}

void peers_free(struct node *node)
{
    VECTOR_EACH (peer, &node->peers) {
        protobuf_c_message_free_unpacked((ProtobufCMessage *)(*peer)->record, NULL);
        arena_free(&(*peer)->report_arena);
        arena_free(&(*peer)->stats_arena);
        release_withheld(node, *peer);
        free(*peer);
    }
    VECTOR_FREE(&node->peers);
}

void peers_name_missing(const struct node *node, char *names, size_t size)
{
    size_t used = 0;
    *names = '\0';
    VECTOR_EACH (peer, &node->peers)
        if (peer_is_member(*peer) && !(*peer)->link.up && used < size)
            used += (size_t)snprintf(names + used, size - used, "%s%s", used ? ", " : "",
                                     (*peer)->link.id);
}

bool peers_short_of_quorum(const struct node *node)
{
    const struct snapshot *ring = node_ring(node);
    for (uint32_t shard = 0; shard < ring->plan.shards; shard++) {
        uint32_t up = 0;
        for (uint32_t i = 0; i < ring->plan.replicas; i++)
            up += node->ring->placement.links[snapshot_replicas(ring, shard)[i]]->up;
        if (up <= ring->plan.replicas / 2)
            return true;
    }
    return false;
}

void peer_send(struct node *node, struct peer *peer, const Wire__PeerFrame *frame)
{
    if (node->keys && peer->connection && !peer->greeted)
        VECTOR_PUSH(&peer->withheld, memory_must(frame_encode(&frame->base)));
    else if (peer->link.local || peer->connection)
        node_send(node, peer->connection, &frame->base);
}

void peer_ask_broker(struct node *node, struct peer *peer, Wire__BrokerRequest *request)
{
    for (size_t i = 0; i < request->n_blocks; i++)
        peer->link.unanswered_bytes += request->blocks[i].len;
    request->sender_writes = node->self->store.writes;
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_BROKER_REQUEST;
    frame.broker_request = request;
    peer_send(node, peer, &frame);
}

static void send_report(struct node *node, uint64_t connection, Wire__PeerFrame__KindCase kind)
{
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = kind;
    frame.heartbeat = &node->self->report; /* a union with heartbeat_reply */
    node->self->report.number++;
    node->self->report.wall_ms = node->now.wall_ms;
    node->self->report.writes = node->self->store.writes;
    node_send(node, connection, &frame.base);
}

static void send_heartbeat(struct node *node, struct peer *peer)
{
    if (!peer->unanswered_heartbeats++)
        peer->asked_at_wall_ms = node->now.wall_ms;
    send_report(node, peer->connection, WIRE__PEER_FRAME__KIND_HEARTBEAT);
}

static void set_up(struct node *node, struct peer *peer, bool up)
{
    if (peer->link.up != up) {
        peer->changed_at_ms = node->links_changed_at_ms = node->now.steady_ms;
        node->links_changed = true;
    }
    if (peer->link.up != up || !peer->tried)
        node->view_changed = node->report_urgent = true;
    peer->link.up = up;
    peer->tried = true;
}

void peer_disconnect(struct node *node, struct peer *peer, const char *why)
{
    if (peer->connection)
        node->io.close(node->io.context, peer->connection);
    if (peer->link.up) {
        bool expected = peer->report.leaving || !peer_serves(peer);
        node_log(node, expected ? NODE_INFO : NODE_WARNING, "node %s is down: %s", peer->link.id,
                 why);
        peer->backoff_ms = 0;
        routing_peer_lost(node, peer);
    }
    peer->connection = 0;
    peer->greeted = false;
    peer->key = NULL;
    release_withheld(node, peer);
    peer->unanswered_heartbeats = 0;
    peer->link.generation++;
    peer->link.unanswered_bytes = 0;
    peer->dial_at_ms = node->now.steady_ms + peer->backoff_ms;
    peer->backoff_ms = lesser(REDIAL_MAX_MS, greater(REDIAL_MIN_MS, 2 * peer->backoff_ms));
    set_up(node, peer, false);
}

static void dial(struct node *node, struct peer *peer)
{
    peer->connection = node->io.dial(node->io.context, peer->record->address);
    peer->heard_at_ms = node->now.steady_ms;
    greeting_call(node, peer);
}

static void take_greeting(struct node *node, struct peer *peer, struct slice message)
{
    peer->greeted = greeting_answered(node, peer, message);
    if (!peer->greeted)
        return;
    release_withheld(node, peer);
    send_heartbeat(node, peer);
}

static Wire__PeerFrame *decode(struct arena *arena, struct slice message)
{
    return arena_decode(arena, &wire__peer_frame__descriptor, message.data, message.size);
}

static void told_outdated(struct node *node, const struct peer *peer)
{
    char witness[LIMIT_NAME_BYTES + 8];
    snprintf(witness, sizeof(witness), "node %s", peer->link.id);
    old_copies_found(node, witness);
}

static void take_heartbeat_reply(struct node *node, struct peer *peer, const Wire__Report *report,
                                 struct arena *arena)
{
    if (!old_copies_admit(node, peer, report, peer->connection)) {
        peer_disconnect(node, peer, "its store is an old copy");
        return;
    }
    if (!peer->link.up)
        node_log(node, NODE_INFO, "node %s is up", peer->link.id);
    set_up(node, peer, true);
    peer->unanswered_heartbeats -= peer->unanswered_heartbeats > 0;
    peer->replying_incarnation = report->incarnation;
    clocks_hear(node, peer, report->wall_ms);
    report_take(node, peer, report, arena);
}

static void take_broker_reply(struct node *node, struct peer *peer, const Wire__BrokerReply *reply)
{
    peer->link.unanswered_bytes -= lesser(peer->link.unanswered_bytes, reply->block_bytes);
    if (peer->link.up && peer->replying_incarnation == peer->store.incarnation)
        old_copies_hear(peer, reply->store_writes, true);
    stats_count_reply(node, reply);
    if (reply->op == WIRE__BROKER_REQUEST__OP__START && peer == node->self)
        join_store_started(node, reply);
    else
        partition_replied(node, peer, reply);
}

void peer_answered(struct node *node, struct peer *peer, struct slice message)
{
    peer->heard_at_ms = node->now.steady_ms;
    if (!peer->greeted && !peer->link.local) {
        take_greeting(node, peer, message);
        return;
    }
    struct arena arena = {0};
    const Wire__PeerFrame *frame = decode(&arena, message);
    if (!frame) {
        peer_disconnect(node, peer, "it sent a malformed frame");
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HEARTBEAT_REPLY) {
        take_heartbeat_reply(node, peer, frame->heartbeat_reply, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_BROKER_REPLY) {
        take_broker_reply(node, peer, frame->broker_reply);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_OUTDATED) {
        told_outdated(node, peer);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_STATS) {
        survey_take(node, peer, frame->stats, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}

/* A process that another has replaced under its id gets no answer, and so cannot go on writing to a
 * quorum that has the other's twin in it. */
static void take_heartbeat(struct node *node, struct connection *connection,
                           const Wire__Report *report, struct arena *arena)
{
    struct peer *peer = connection->peer;
    if ((peer->record && report->incarnation < peer->record->incarnation) ||
        !old_copies_admit(node, peer, report, connection->id)) {
        connection_close(node, connection);
        return;
    }
    connection->incarnation = report->incarnation;
    report_take(node, peer, report, arena);
    send_report(node, connection->id, WIRE__PEER_FRAME__KIND_HEARTBEAT_REPLY);
}

void peer_called(struct node *node, struct connection *connection, struct slice message)
{
    struct arena arena = {0};
    const Wire__PeerFrame *frame = decode(&arena, message);
    if (!frame) {
        connection_close(node, connection);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_BROKER_REQUEST) {
        if (connection->incarnation &&
            connection->incarnation == connection->peer->store.incarnation)
            old_copies_hear(connection->peer, frame->broker_request->sender_writes, false);
        disk_jobs_start(node, connection->id, frame->broker_request, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HEARTBEAT) {
        take_heartbeat(node, connection, frame->heartbeat, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_OUTDATED) {
        told_outdated(node, connection->peer);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_REQUEST) {
        request_arrived(node, connection, frame->request, binary_slice(frame->request->message));
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_SURVEY) {
        survey_answer(node, connection->id);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HUNG_UP) {
        requests_hung_up(node, connection, frame->hung_up);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE && connection->id == LOOPBACK) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}

void peer_greeted(struct node *node, struct peer *peer, struct connection *connection)
{
    /* It has given up its last connection, though a partition may have kept that from us. */
    struct connection *last = connection_find(node, peer->inbound);
    if (last)
        connection_close(node, last);
    connection->peer = peer;
    peer->inbound = connection->id;
    if (peer->backoff_ms > REDIAL_MIN_MS)
        peer->dial_at_ms = lesser(peer->dial_at_ms, node->now.steady_ms + REDIAL_MIN_MS);
    if (!peer->record)
        queries_poll_soon(node);
}

static bool worth_dialling(const struct peer *peer)
{
    return !peer->link.local && peer->record &&
           (!peer->record->removed ||
            peer->record->desired_state == WIRE__NODE_RECORD__DESIRED_STATE__REPLACE);
}

void peers_step(struct node *node)
{
    /* Time in which this node did not run says nothing about the others. */
    uint64_t paused_ms = node_paused_ms(node);
    VECTOR_EACH (each, &node->peers) {
        struct peer *peer = *each;
        peer->heard_at_ms = lesser(node->now.steady_ms, peer->heard_at_ms + paused_ms);
        if (peer->connection && node_reached(node, peer->heard_at_ms + SILENCE_MS))
            peer_disconnect(node, peer, "it is silent");
        if (!peer->connection && worth_dialling(peer) && node_reached(node, peer->dial_at_ms))
            dial(node, peer);
    }
    survey_expire(node);
}

void peers_send_heartbeats(struct node *node)
{
    if (node->config.standalone ||
        (!node_reached(node, node->heartbeat_at_ms) && !node->report_urgent))
        return;
    node->report_urgent = false;
    node->heartbeat_at_ms = node->now.steady_ms + HEARTBEAT_MS;
    node_reached(node, node->heartbeat_at_ms);
    VECTOR_EACH (peer, &node->peers)
        if ((*peer)->greeted)
            send_heartbeat(node, *peer);
}
