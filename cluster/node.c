/* The node's entry points. Each event goes to the part that it is for, and what a lower part says
 * has changed goes to the parts that depend on it. step_member() has the order in which parts act.
 */
#include "cluster/audit/event.h"
#include "cluster/requests/handlers.h"
#include "proto/borrowing.h"

enum {
    DEFAULT_MOVE_BYTES_PER_SECOND = 64 << 20,
    DEFAULT_REPLACE_AFTER_MS = 10 * 60 * 1000,
    DEFAULT_ROUND_BYTES = 65536 - 16, /* with LMDB's page header, sixteen whole pages */
    LEAVE_MS = 5000,
    DAMAGE_NEWS_MS = 5 * HEARTBEAT_MS,
};

static void set_time(struct node *node, struct instant now)
{
    node->env.now = now;
    node->ledger_env.now_ms = now.steady_ms;
}

static uint64_t or_default(uint64_t value, uint64_t otherwise)
{
    return value ? value : otherwise;
}

struct node *node_create(const struct node_config *config, const struct node_io *io,
                         struct instant now)
{
    struct node *node = NEW(struct node);
    struct node_config *own = &node->env.config;
    *own = *config;
    own->id = memory_must(strdup(config->id));
    own->address = memory_must(strdup(config->address));
    own->zone = memory_must(strdup(config->zone ? config->zone : ""));
    own->kafka_address = memory_must(strdup(config->kafka_address ? config->kafka_address : ""));
    own->weight = (uint32_t)or_default(own->weight, 1);
    own->max_memory_bytes = or_default(own->max_memory_bytes, NODE_DEFAULT_MEMORY_BYTES);
    own->replace_after_ms = or_default(own->replace_after_ms, DEFAULT_REPLACE_AFTER_MS);
    own->move_bytes_per_second =
        or_default(own->move_bytes_per_second, DEFAULT_MOVE_BYTES_PER_SECOND);
    own->round_bytes = (uint32_t)or_default(own->round_bytes, DEFAULT_ROUND_BYTES);
    node->env.io = *io;
    node->env.random = config->seed;
    node->env.stepped_at_ms = now.steady_ms;
    node->election.review_at_ms = NEVER;
    partition_env_init(node);
    set_time(node, now);

    peers_init(&node->peers, &node->env);
    node->catalog.peers = node->clocks.peers = node->acts.peers = &node->peers;
    node->metadata.env = node->requests.env = node->acts.env = node->denials.env = &node->env;
    node->metadata.catalog = &node->catalog;
    node->requests.loopback =
        (struct inbound){.id = LOOPBACK, .established = true, .peer = node->peers.self};
    return node;
}

static void drop_frame(void *context, uint64_t connection, struct frame *frame)
{
    (void)context;
    (void)connection;
    frame_free(frame);
}

static void free_loopback_frame(struct loopback_frame *sent)
{
    frame_free(sent->frame);
    payloads_release(&sent->blocks);
}

void node_destroy(struct node *node)
{
    node->env.io.send = drop_frame;
    node->env.io.client = NULL;
    while (node->requests.connections)
        disconnect_forget(node, node->requests.connections);
    EACH_PARTITION (partition, &node->catalog)
        partition_stop(node, partition);
    struct txn *txn = node->metadata.pending;
    HASH_CLEAR(hh, node->metadata.pending);
    for (struct txn *next; txn; txn = next) {
        next = txn->hh.next;
        auditing_end_side_effect(node, txn, METADATA_UNKNOWN);
        if (txn->request && txn->purpose == TXN_WRITE)
            auditing_wrote(node, txn->request, METADATA_UNKNOWN);
        if (txn->request)
            request_free(txn->request);
        txn_free(txn);
    }
    INVARIANT(!node->requests.count && !node->requests.bytes && !node->scheduler.owned);
    auditing_step(node);
    acts_flush(&node->acts);
    denials_flush(&node->denials);
    catalog_free(&node->catalog);
    peers_free(&node->peers);
    VECTOR_EACH (sent, &node->env.loopback_frames)
        free_loopback_frame(sent);
    VECTOR_FREE(&node->env.loopback_frames);
    VECTOR_FREE(&node->reporter.silent);
    VECTOR_FREE(&node->reporter.behind);
    VECTOR_FREE(&node->reporter.resigned);
    VECTOR_FREE(&node->scheduler.awake);
    VECTOR_FREE(&node->scheduler.timers);
    free((char *)node->env.config.id);
    free((char *)node->env.config.address);
    free((char *)node->env.config.zone);
    free((char *)node->env.config.kafka_address);
    free(node);
}

static void take_broker_reply(struct node *node, struct peer *peer, const Wire__BrokerReply *reply,
                              const struct payloads *blocks)
{
    peer->link.unanswered_bytes -= lesser(peer->link.unanswered_bytes, reply->block_bytes);
    if (peer->link.up && peer->replying_incarnation == peer->store.incarnation)
        old_copies_hear(peer, reply->store_writes, true);
    node->env.counters.stale_term +=
        reply->result == WIRE__BROKER_REPLY__RESULT__SEALED && reply->sealed_term > reply->term;
    if (reply->op == WIRE__BROKER_REQUEST__OP__START && peer == node->peers.self)
        join_store_started(node, reply);
    else
        partition_replied(node, peer, reply, blocks);
}

/* A frame on the connection that this node dialled. */
static void take_peer_reply(struct node *node, struct peer *peer, struct slice message,
                            struct payload *payload)
{
    peer->heard_at_ms = node->env.now.steady_ms;
    if (!peer->established) {
        if (handshake_answered(node, peer, message))
            heartbeats_send_to(node, peer);
        return;
    }
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        decode_borrowing(&arena, &wire__peer_frame__descriptor, message, payload);
    if (!frame) {
        disconnect_peer(node, peer, "it sent a malformed frame");
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HEARTBEAT_REPLY) {
        heartbeats_take_reply(node, peer, frame->heartbeat_reply, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_BROKER_REPLY) {
        take_broker_reply(node, peer, frame->broker_reply, NULL);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_OUTDATED) {
        old_copies_found(&node->env, peer);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_STATS) {
        survey_take(node, peer, frame->stats, &arena);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}

/* A frame on a connection that the peer dialled. */
static void take_peer_request(struct node *node, struct inbound *connection, struct slice message,
                              struct payload *payload)
{
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        decode_borrowing(&arena, &wire__peer_frame__descriptor, message, payload);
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
        dispatch_request(node, connection, frame->request, binary_slice(frame->request->message),
                         NULL);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_SURVEY) {
        survey_answer(node, connection->id);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_AUDIT_PART) {
        auditing_take_part(node, connection->peer, frame->audit_part);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_AUDIT_LOGGED) {
        acts_confirmed(&node->acts, frame->audit_logged);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_HUNG_UP) {
        disconnect_requests(node, connection, frame->hung_up);
    } else if (frame->kind_case == WIRE__PEER_FRAME__KIND_RESPONSE && connection->id == LOOPBACK) {
        routing_forwarded_response(node, frame->response);
    }
    arena_free(&arena);
}

void node_frame(struct node *node, struct instant now, uint64_t connection, struct slice message,
                struct payload *payload)
{
    set_time(node, now);
    if (node->env.phase == NODE_OUTDATED)
        return;
    struct inbound *inbound = inbound_find(&node->requests, connection);
    struct peer *dialled = inbound ? NULL : peers_on(&node->peers, connection);
    if (dialled)
        take_peer_reply(node, dialled, message, payload);
    else if (connection == node->join.probe)
        join_probed(node, message);
    else if (inbound && inbound->peer)
        take_peer_request(node, inbound, message, payload);
    else
        dispatch_request(node, inbound_ensure(&node->requests, connection), NULL, message, payload);
    auditing_step(node);
}

void node_closed(struct node *node, struct instant now, uint64_t connection)
{
    set_time(node, now);
    struct inbound *inbound = inbound_find(&node->requests, connection);
    struct peer *dialled = inbound ? NULL : peers_on(&node->peers, connection);
    if (inbound) {
        disconnect_forget(node, inbound);
    } else if (dialled) {
        dialled->connection = 0;
        disconnect_peer(node, dialled, "its connection closed");
    } else if (connection == node->join.probe) {
        node->join.probe = 0;
        join_probed(node, (struct slice){0});
    }
}

enum node_standing node_standing(const struct node *node, uint64_t connection)
{
    const struct inbound *inbound = inbound_find(&node->requests, connection);
    if (!inbound)
        return peers_on(&node->peers, connection) ? NODE_PEER : NODE_STRANGER;
    if (inbound->peer)
        return NODE_PEER;
    return inbound->established ? NODE_CLIENT : NODE_STRANGER;
}

void node_audit(struct node *node, const Wire__AuditEvent *event)
{
    Wire__AuditPart part = WIRE__AUDIT_PART__INIT;
    part.event = (Wire__AuditEvent *)event;
    if (event->denial)
        denials_add(&node->denials, &part);
    else
        audit_write(&node->env, event);
}

/* Blocks that stay within the node are not encoded. This gives them the form of a decoded field. */
static ProtobufCBinaryData *list_blocks(const struct payloads *blocks, struct arena *arena)
{
    ProtobufCBinaryData *list = memory_must(arena_allocate(arena, blocks->count * sizeof(*list)));
    for (size_t i = 0; i < blocks->count; i++) {
        INVARIANT(arena_hold(arena, blocks->items[i]));
        list[i] = binary_of(buffer_slice(&blocks->items[i]->bytes));
    }
    return list;
}

static void take_own_reply(struct node *node, const struct broker_job *job)
{
    struct arena arena = {0};
    struct slice message = frame_message(job->reply);
    Wire__PeerFrame *frame = memory_must(
        arena_decode(&arena, &wire__peer_frame__descriptor, message.data, message.size));
    frame->broker_reply->blocks = list_blocks(&job->blocks, &arena);
    frame->broker_reply->n_blocks = job->blocks.count;
    node->peers.self->heard_at_ms = node->env.now.steady_ms;
    take_broker_reply(node, node->peers.self, frame->broker_reply, &job->blocks);
    arena_free(&arena);
}

void node_disk_done(struct node *node, struct instant now, struct broker_job *job)
{
    set_time(node, now);
    disk_jobs_done(node, job);
    if (job->connection == LOOPBACK) {
        take_own_reply(node, job);
    } else {
        node->env.io.send(node->env.io.context, job->connection, job->reply);
        job->reply = NULL;
    }
    broker_job_free(job);
}

static void apply_record(struct node *node, const struct metadata_item *item)
{
    struct catalog_change change = catalog_apply(&node->catalog, item);
    node->ledger_env.epoch = node->catalog.epoch;
    if (change.cluster)
        node->ledger_env.format = node->coordinator_env.format = node->catalog.cluster->format;
    if (change.cluster || change.ring || change.peer)
        node->planner.plan_at_ms = 0;
    if (change.ring)
        partitions_wake_owned(node);
    if (change.peer)
        handshake_tell_members(node);
    if (change.peer == node->peers.self)
        join_own_record_changed(node);
    if (change.partition)
        partition_record_changed(node, change.partition);
    if (change.replaced_queue)
        partitions_queue_changed(node, change.replaced_queue);
    catalog_free_record(change.replaced_queue);
}

void node_metadata_changed(struct node *node, struct instant now, const struct metadata_item *item)
{
    set_time(node, now);
    apply_record(node, item);
}

/* Ledgers hold their swaps back while the metadata store is down, and must step when it returns. */
static void follow_metadata_health(struct node *node)
{
    if (node->ledger_env.metadata_down && !node->metadata.down)
        partitions_wake_owned(node);
    node->ledger_env.metadata_down = node->metadata.down;
}

static void apply_result(struct node *node, struct txn *txn, const struct metadata_result *result)
{
    for (size_t i = 0; i < result->item_count; i++)
        apply_record(node, &result->items[i]);
    if (result->outcome != METADATA_DONE)
        return;
    VECTOR_EACH (write, &txn->writes) {
        write->revision = result->revision;
        apply_record(node, write);
    }
    if (txn->op == METADATA_LIST) {
        node->catalog.listed_revision = greater(node->catalog.listed_revision, result->revision);
        node->planner.plan_at_ms = 0;
    }
}

/* Whatever a result shows is in the catalog before the part that asked hears of it. */
void node_metadata_done(struct node *node, struct instant now, const struct metadata_result *result)
{
    set_time(node, now);
    struct txn *txn = txn_finish(&node->metadata, result);
    if (!txn)
        return;
    follow_metadata_health(node);
    apply_result(node, txn, result);
    switch (txn->purpose) {
    case TXN_POLL:
        INVARIANT(node->metadata.polling);
        node->metadata.polling = false;
        break;
    case TXN_REFRESH:
        auditing_end_side_effect(node, txn, result->outcome);
        break;
    case TXN_JOIN:
        join_txn_done(node, txn, result->outcome);
        break;
    case TXN_PLAN:
        INVARIANT(node->planner.writing);
        node->planner.writing = false;
        break;
    case TXN_STORE:
        INVARIANT(node->old_copies.recording);
        node->old_copies.recording = false;
        break;
    case TXN_LEDGER:
    case TXN_SETTINGS:
        partition_txn_done(node, txn, result);
        break;
    case TXN_READ:
    case TXN_WRITE:
        dispatch_txn_done(node, txn, result->outcome);
        break;
    }
    txn_free(txn);
}

void node_disk_changed(struct node *node, struct node_disk disk)
{
    if (disk.damage_found != node->disk.damage_found || disk.condemned != node->disk.condemned) {
        node->peers.self->link.suspicions++;
        node->peers.links_changed = true;
        /* Until the owners report what they are repairing, the cluster must not look healthy. */
        node->reporter.damage_news_until_ms = node->env.now.steady_ms + DAMAGE_NEWS_MS;
    }
    if (disk.full != node->disk.full)
        node->peers.report_urgent = node->peers.links_changed = true;
    node->peers.self->link.full = disk.full;
    node->peers.self->link.condemned = disk.condemned;
    node->disk = disk;
}

void node_set_certificate_warning(struct node *node, const char *warning)
{
    snprintf(node->certificate_warning, sizeof(node->certificate_warning), "%s", warning);
}

static void take_own_blocks(struct node *node, const struct loopback_frame *sent)
{
    struct arena arena = {0};
    struct slice message = frame_message(sent->frame);
    Wire__BrokerRequest *request = memory_must(
        arena_decode(&arena, &wire__broker_request__descriptor, message.data, message.size));
    request->blocks = list_blocks(&sent->blocks, &arena);
    request->n_blocks = sent->blocks.count;
    disk_jobs_start(node, LOOPBACK, request, &arena);
}

/* Handling a frame may add more, and move the vector. */
static void take_loopback(struct node *node)
{
    for (size_t i = 0; i < node->env.loopback_frames.count; i++) {
        struct loopback_frame sent = node->env.loopback_frames.items[i];
        if (sent.blocks.count)
            take_own_blocks(node, &sent);
        else
            take_peer_request(node, &node->requests.loopback, frame_message(sent.frame), NULL);
        free_loopback_frame(&sent);
    }
    node->env.loopback_frames.count = 0;
}

static bool has_successor(const struct node *node)
{
    EACH_PEER (peer, &node->peers)
        if (election_eligible(peer))
            return !node->metadata.down;
    return false;
}

/* Who is up comes first, then the report that follows from it, then the decisions that rest on
 * both. Partitions step until they send the node nothing more, and heartbeats go last, with the
 * news. */
static void step_member(struct node *node)
{
    metadata_client_step(&node->metadata);
    follow_metadata_health(node);
    heartbeats_step(node);
    survey_expire(node);
    disk_jobs_step(node);
    old_copies_step(node);
    if (clocks_step(&node->clocks))
        partitions_wake_owned(node);
    report_step(node);
    partitions_claim(node);
    planner_step(node);
    dispatch_sweep(node);
    do {
        take_loopback(node);
        partitions_step(node);
    } while (node->env.loopback_frames.count);
    hold_watch_step(node);
    heartbeats_send(node);
    node->env.wake_at_ms =
        lesser(node->env.wake_at_ms, cache_evict(&node->ledger_env.cache, node->env.now.steady_ms));
    bool handed_over = !node->scheduler.owned || !has_successor(node);
    bool recorded = !node->old_copies.recording || node->metadata.down;
    if (node->env.phase == NODE_LEAVING &&
        ((handed_over && recorded) || env_due(&node->env, node->leave_by_ms)))
        node->env.phase = NODE_STOPPED;
}

uint64_t node_step(struct node *node, struct instant now)
{
    set_time(node, now);
    node->env.steps++;
    node->env.wake_at_ms = NEVER;
    if (node->env.phase == NODE_STARTING)
        join_step(node);
    if (env_joined(&node->env))
        step_member(node);
    auditing_step(node);
    acts_step(&node->acts);
    denials_step(&node->denials);
    node->env.stepped_at_ms = now.steady_ms;
    return node->env.wake_at_ms;
}

void node_leave(struct node *node, struct instant now)
{
    set_time(node, now);
    if (node->env.phase == NODE_STARTING)
        node->env.phase = NODE_STOPPED;
    if (node->env.phase != NODE_RUNNING)
        return;
    node->env.phase = NODE_LEAVING;
    node->leave_by_ms = now.steady_ms + LEAVE_MS;
    node->old_copies.record_own_at_ms = now.steady_ms;
}

enum node_phase node_phase(const struct node *node)
{
    return node->env.phase;
}

uint32_t node_format(const struct node *node)
{
    return node->coordinator_env.format;
}
