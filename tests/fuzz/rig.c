#include "tests/fuzz/rig.h"

#include "base/invariant.h"
#include "base/ranges.h"
#include "broker/keys.h"
#include "cluster/node.h"
#include "gateway/core/gateway.h"
#include "proto/block.h"
#include "tests/fuzz/records.h"
#include "tests/sim/memory_store.h"

#define WALL_START_MS UINT64_C(1800000000000)

enum {
    MAX_NODES = 3,
    CLIENT = MAX_NODES, /* its number among the hosts */
    CALL_TIMEOUT_MS = 2000,
    TURNS_PER_MS = 16, /* so that time passes even while two parties argue */
    MAX_CALL_TURNS = 2000,
};

static const char *const ids[MAX_NODES] = {"n0", "n1", "n2"};
static const char *const addresses[MAX_NODES] = {"n0:1", "n1:1", "n2:1"};

struct fuzz_host {
    struct fuzz_rig *rig;
    struct node *node; /* NULL for the client, and once the node has given up */
    struct memory_store *store;
    uint64_t cluster_id;
};

/* Connection i has its other end at i ^ 1. */
struct fuzz_end {
    struct fuzz_host *host; /* NULL once it is closed */
    bool of_client;
};

/* With none of the last three, the connection has closed. */
struct fuzz_event {
    struct fuzz_host *host;
    uint64_t connection;
    struct frame *frame;
    struct broker_job *job;
    struct metadata_result *result;
    bool wrote; /* the result's items are news for every node */
};

struct fuzz_rig {
    struct tap tap;
    size_t nodes;
    struct fuzz_host hosts[MAX_NODES + 1];
    struct client_session *session;
    struct client_call *call;
    struct gateway *gateway;
    struct records records;
    VECTOR(struct fuzz_end) ends;
    VECTOR(struct fuzz_event) events;
    uint64_t now_ms;
    uint64_t turns;
};

static struct instant now(const struct fuzz_rig *rig)
{
    return (struct instant){rig->now_ms, WALL_START_MS + rig->now_ms};
}

static void io_close(void *context, uint64_t connection)
{
    struct fuzz_rig *rig = ((struct fuzz_host *)context)->rig;
    if (rig->gateway && connection & PIPE_CONNECTION_BIT) {
        sessions_node_close(&rig->gateway->sessions, connection);
        return;
    }
    rig->ends.items[connection].host = NULL;
    VECTOR_PUSH(&rig->events, (struct fuzz_event){.connection = connection ^ 1});
}

static uint64_t io_dial(void *context, const char *address)
{
    struct fuzz_host *host = context;
    struct fuzz_rig *rig = host->rig;
    struct fuzz_end far = {.of_client = host == &rig->hosts[CLIENT]};
    for (size_t i = 0; i < MAX_NODES; i++)
        if (rig->hosts[i].node && strcmp(address, addresses[i]) == 0)
            far.host = &rig->hosts[i];
    uint64_t connection = rig->ends.count;
    VECTOR_PUSH(&rig->ends, (struct fuzz_end){host, far.of_client});
    VECTOR_PUSH(&rig->ends, far);
    if (!far.host)
        io_close(host, connection ^ 1);
    return connection;
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    frame = memory_must(frame_flatten(frame));
    struct fuzz_rig *rig = ((struct fuzz_host *)context)->rig;
    if (rig->gateway && connection & PIPE_CONNECTION_BIT)
        sessions_node_send(&rig->gateway->sessions, connection, frame);
    else if (connection < rig->ends.count && rig->ends.items[connection].host == context)
        VECTOR_PUSH(&rig->events,
                    (struct fuzz_event){.connection = connection ^ 1, .frame = frame});
    else
        free(frame);
}

static void io_disk(void *context, struct broker_job *job)
{
    struct fuzz_host *host = context;
    VECTOR_PUSH(&host->rig->events, (struct fuzz_event){.host = host, .job = job});
}

static void io_metadata(void *context, const struct metadata_request *request)
{
    struct fuzz_host *host = context;
    struct fuzz_rig *rig = host->rig;
    struct metadata_result *result = records_run(
        &rig->records, request, rig->tap.channel == CHANNEL_METADATA ? &rig->tap : NULL);
    bool wrote = request->op == METADATA_SWAP && result->outcome == METADATA_DONE;
    VECTOR_PUSH(&rig->events, (struct fuzz_event){.host = host, .result = result, .wrote = wrote});
}

static void io_bind(void *context, uint64_t cluster_id)
{
    ((struct fuzz_host *)context)->cluster_id = cluster_id;
}

static void io_log(void *context, enum node_log_level level, const char *text)
{
    (void)context, (void)level, (void)text;
}

static void start_node(struct fuzz_rig *rig, size_t index)
{
    struct fuzz_host *host = &rig->hosts[index];
    struct node_config config = {
        .id = ids[index],
        .address = addresses[index],
        .kafka_address = "here:9092",
        .broker = true,
        .sequencer = true,
        .standalone = rig->nodes == 1,
        .shards = 4,
        .vnodes = 2,
        .cluster_id = host->cluster_id,
        .store_id = index + 1,
        .seed = rig->now_ms * MAX_NODES + index,
        .max_memory_bytes = 1 << 20,
        .round_bytes = 128, /* so that batches span rounds, and the journal has snapshots */
    };
    struct node_io io = {.context = host,
                         .dial = io_dial,
                         .send = io_send,
                         .close = io_close,
                         .disk = io_disk,
                         .metadata = io_metadata,
                         .bind = io_bind,
                         .log = io_log};
    host->node = node_create(&config, &io, now(rig));
    if (rig->gateway)
        rig->gateway->sessions.node = host->node;
}

static void kill_node(struct fuzz_host *host)
{
    struct fuzz_rig *rig = host->rig;
    if (!host->node)
        return;
    for (size_t i = 0; i < rig->ends.count; i++)
        if (rig->ends.items[i].host == host)
            io_close(host, i);
    for (uint64_t i = 1; rig->gateway && i <= rig->gateway->sessions.pipes_opened; i++)
        io_close(host, PIPE_CONNECTION_BIT + i);
    node_destroy(host->node);
    host->node = NULL;
}

static void deliver_frame(struct fuzz_rig *rig, struct fuzz_end end, struct fuzz_event event)
{
    struct slice message = {event.frame->data + FRAME_PREFIX_BYTES,
                            event.frame->size - FRAME_PREFIX_BYTES};
    enum fuzz_channel channel = end.host->node ? CHANNEL_REQUESTS : CHANNEL_RESPONSES;
    if (rig->tap.channel == (end.of_client ? channel : CHANNEL_PEERS))
        message = rig->tap.pass(rig->tap.context, message);
    /* Frames of an odd size come as payloads, so that both ways of decoding are tried. */
    struct payload *payload = NULL;
    if (message.size % 2) {
        message.data = memory_copy(message.data, message.size);
        payload = memory_must(
            payload_adopt(&(struct buffer){(uint8_t *)message.data, message.size, message.size}));
    }
    if (end.host->node)
        node_frame(end.host->node, now(rig), event.connection, message, payload);
    else
        client_session_frame(rig->session, rig->now_ms, event.connection, message, payload);
    payload_release(payload);
}

static void deliver_result(struct fuzz_rig *rig, struct fuzz_event event)
{
    struct metadata_result result = *event.result;
    for (size_t item = 0; event.wrote && item < result.item_count; item++)
        for (size_t i = 0; i < rig->nodes; i++)
            if (rig->hosts[i].node)
                node_metadata_changed(rig->hosts[i].node, now(rig), &result.items[item]);
    if (event.wrote)
        result.item_count = 0;
    if (event.host->node)
        node_metadata_done(event.host->node, now(rig), &result);
}

static void deliver(struct fuzz_rig *rig, struct fuzz_event event)
{
    struct fuzz_end end = rig->ends.items[event.connection];
    if (event.result) {
        deliver_result(rig, event);
    } else if (event.job && event.host->node) {
        broker_run(event.job, &event.host->store->txn);
        node_disk_done(event.host->node, now(rig), event.job);
    } else if (event.job) {
        broker_job_free(event.job);
    } else if (end.host && event.frame) {
        deliver_frame(rig, end, event);
    } else if (end.host) {
        rig->ends.items[event.connection].host = NULL;
        if (end.host->node)
            node_closed(end.host->node, now(rig), event.connection);
        else
            client_session_closed(rig->session, rig->now_ms, event.connection, "closed");
    }
    free(event.frame);
}

static void deliver_all(struct fuzz_rig *rig)
{
    for (size_t i = 0; i < rig->events.count; i++)
        deliver(rig, rig->events.items[i]);
    rig->events.count = 0;
}

/* Delivers and steps once. If that leaves nothing to do, time goes on, but not past `until_ms`. */
static void turn(struct fuzz_rig *rig, uint64_t until_ms)
{
    deliver_all(rig);
    uint64_t due_ms = lesser(until_ms, client_session_step(rig->session, rig->now_ms));
    for (struct fuzz_host *host = rig->hosts; host < rig->hosts + rig->nodes; host++) {
        if (!host->node)
            continue;
        due_ms = lesser(due_ms, node_step(host->node, now(rig)));
        if (node_phase(host->node) >= NODE_STOPPED)
            kill_node(host);
    }
    if (rig->gateway && rig->hosts[0].node)
        due_ms = lesser(due_ms, gateway_step(rig->gateway, now(rig)));
    rig->now_ms += ++rig->turns % TURNS_PER_MS == 0;
    if (!rig->events.count && !(rig->call && client_call_result(rig->call)))
        rig->now_ms = greater(rig->now_ms, due_ms);
}

static void end_call(struct fuzz_rig *rig)
{
    client_call_free(rig->call);
    rig->call = NULL;
}

const struct client_result *rig_call(struct fuzz_rig *rig, const char *queue, Wire__Request request)
{
    static const struct client_result endless = {.status = SHARDQ_INTERRUPTED, .error = "endless"};
    end_call(rig);
    struct client_request wanted = {.request = &request, .queue = queue};
    rig->call = memory_must(client_call_start(rig->session, rig->now_ms, &wanted));
    for (int turns = 0; turns < MAX_CALL_TURNS && !client_call_result(rig->call); turns++)
        turn(rig, rig->now_ms + CALL_TIMEOUT_MS);
    return client_call_result(rig->call) ? client_call_result(rig->call) : &endless;
}

void rig_wait(struct fuzz_rig *rig, uint64_t duration_ms)
{
    end_call(rig);
    uint64_t until_ms = rig->now_ms + duration_ms;
    for (int turns = 0; turns < MAX_CALL_TURNS && rig->now_ms < until_ms; turns++)
        turn(rig, until_ms);
}

struct gateway *rig_gateway(struct fuzz_rig *rig)
{
    if (!rig->gateway)
        rig->gateway = gateway_create(rig->hosts[0].node, addresses[0], 1);
    return rig->gateway;
}

struct instant rig_now(const struct fuzz_rig *rig)
{
    return now(rig);
}

void rig_turn(struct fuzz_rig *rig, uint64_t most_ms)
{
    turn(rig, rig->now_ms + most_ms);
}

/* With new checksums, or no parser behind them would see the change. */
static void tap_block(const struct tap *tap, struct memory_item *item)
{
    struct block block;
    INVARIANT(block_open((struct slice){item->value, item->value_size}, &block));
    struct buffer tapped = {0};
    buffer_extend(&tapped, BLOCK_HEADER_BYTES);
    for (struct block_entry entry; block_next(&block, &entry);) {
        struct slice bytes =
            tap->pass(tap->context, (struct slice){entry.whole.data + ENTRY_HEADER_BYTES,
                                                   entry.whole.size - ENTRY_HEADER_BYTES});
        block_write_entry_header(buffer_extend(&tapped, ENTRY_HEADER_BYTES), entry.index,
                                 bytes.size, entry.ends_batch);
        buffer_append(&tapped, bytes.data, bytes.size);
    }
    block_sign(tapped.data, tapped.size, &block);
    free(item->value);
    item->value = tapped.data;
    item->value_size = tapped.size;
}

void rig_restart(struct fuzz_rig *rig)
{
    for (size_t i = 0; i < rig->nodes; i++)
        kill_node(&rig->hosts[i]);
    deliver_all(rig);
    for (size_t i = 0; i < rig->nodes; i++) {
        VECTOR_EACH (item, &rig->hosts[i].store->items)
            if (rig->tap.channel == CHANNEL_ENTRIES &&
                key_is_block((struct slice){item->key, item->key_size}))
                tap_block(&rig->tap, item);
        start_node(rig, i);
    }
}

struct fuzz_rig *rig_create(size_t nodes, struct tap tap)
{
    struct fuzz_rig *rig = NEW(struct fuzz_rig);
    *rig = (struct fuzz_rig){.tap = tap, .nodes = nodes, .now_ms = 1};
    for (int unused_ids = 0; unused_ids < 2; unused_ids++)
        VECTOR_PUSH(&rig->ends, (struct fuzz_end){0});
    for (size_t i = 0; i <= CLIENT; i++)
        rig->hosts[i].rig = rig;
    for (size_t i = 0; i < nodes; i++) {
        rig->hosts[i].store = memory_store_create();
        INVARIANT(broker_format(&rig->hosts[i].store->txn, i + 1));
        start_node(rig, i);
    }
    struct client_config config = {
        .addresses = addresses, .address_count = 1, .name = "fuzz", .timeout_ms = CALL_TIMEOUT_MS};
    struct client_io io = {
        .context = &rig->hosts[CLIENT], .dial = io_dial, .send = io_send, .close = io_close};
    rig->session = memory_must(client_session_create(&config, &io));
    return rig;
}

void rig_destroy(struct fuzz_rig *rig)
{
    client_session_destroy(rig->session);
    for (size_t i = 0; i < rig->nodes; i++)
        kill_node(&rig->hosts[i]);
    if (rig->gateway)
        gateway_destroy(rig->gateway);
    VECTOR_EACH (end, &rig->ends)
        end->host = NULL;
    deliver_all(rig);
    for (size_t i = 0; i < rig->nodes; i++)
        memory_store_destroy(rig->hosts[i].store);
    records_free(&rig->records);
    VECTOR_FREE(&rig->ends);
    VECTOR_FREE(&rig->events);
    free(rig);
}
