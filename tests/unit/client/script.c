#include "tests/unit/client/script.h"

#include <stdlib.h>

static char *const node_ids[SCRIPT_NODES] = {"n0", "n1", "n2"};
static char *const addresses[SCRIPT_NODES] = {"n0:1", "n1:1", "n2:1"};

#define RESPONSE(RESULT_NAME, field, value)                                         \
    ((Wire__Response){.base = PROTOBUF_C_MESSAGE_INIT(&wire__response__descriptor), \
                      .result_case = WIRE__RESPONSE__RESULT_##RESULT_NAME,          \
                      .field = (value)})

static uint64_t dial(void *context, const char *address)
{
    struct script *script = context;
    int node = address[1] - '0';
    ck_assert_uint_eq(script->connections[node], 0);
    return script->connections[node] = ++script->last_connection;
}

static int node_of(const struct script *script, uint64_t connection)
{
    int node = 0;
    while (node < SCRIPT_NODES && script->connections[node] != connection)
        node++;
    ck_assert_int_lt(node, SCRIPT_NODES);
    return node;
}

static void record(void *context, uint64_t connection, struct frame *frame)
{
    struct script *script = context;
    const Wire__Request *request =
        arena_decode(&script->arena, &wire__request__descriptor, frame->data + FRAME_PREFIX_BYTES,
                     frame_message_size(frame->data));
    free(frame);
    ck_assert_uint_lt(script->sent_count, SCRIPT_MOST_REQUESTS);
    if (script->sent_count)
        ck_assert_uint_gt(request->id, script->sent[script->sent_count - 1].request->id);
    script->closed_sessions += request->op_case == WIRE__REQUEST__OP_CLOSE_SESSION;
    script->sent[script->sent_count++] =
        (struct sent){node_of(script, connection), connection, request,
                      .handled = request->op_case == WIRE__REQUEST__OP_CLOSE_SESSION};
}

static void hang_up(void *context, uint64_t connection)
{
    struct script *script = context;
    script->connections[node_of(script, connection)] = 0;
}

struct script *script_start(uint32_t partitions)
{
    struct script *script = calloc(1, sizeof(*script));
    script->now = 1000;
    script->queue_id = 6400;
    script->version = script->term = 1;
    script->partitions = partitions;
    struct client_config config = {(const char *const *)addresses, 1, "tester", SCRIPT_TIMEOUT_MS,
                                   suite_seed()};
    script->session =
        client_session_create(&config, &(struct client_io){script, dial, record, hang_up});
    return script;
}

void script_end(struct script *script)
{
    client_session_destroy(script->session);
    for (int node = 0; node < SCRIPT_NODES; node++)
        ck_assert_uint_eq(script->connections[node], 0);
    arena_free(&script->arena);
    free(script);
}

static void deliver(struct script *script, const struct sent *sent, Wire__Response response)
{
    response.id = sent->request->id;
    struct frame *frame = frame_encode(&response.base);
    client_session_frame(script->session, script->now, sent->connection, frame_message(frame),
                         NULL);
    free(frame);
}

static Wire__Route route_of(const struct script *script, uint64_t partition)
{
    Wire__Route route = WIRE__ROUTE__INIT;
    route.partition = partition;
    route.term = script->term;
    route.owner = node_ids[script->owner];
    route.address = addresses[script->owner];
    return route;
}

static void deliver_queue(struct script *script, const struct sent *sent)
{
    Wire__Route routes[LIMIT_PARTITIONS], *pointers[LIMIT_PARTITIONS];
    for (uint32_t i = 0; i < script->partitions; i++) {
        routes[i] = route_of(script, script->queue_id + i);
        pointers[i] = &routes[i];
    }
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    Wire__Queue queue = WIRE__QUEUE__INIT;
    queue.n_routes = settings.partitions = script->partitions;
    queue.routes = pointers;
    queue.settings = &settings;
    queue.id = script->queue_id;
    queue.version = script->version;
    deliver(script, sent, RESPONSE(QUEUE, queue, &queue));
}

static void deliver_status(struct script *script, const struct sent *sent, Wire__Status status,
                           const char *error)
{
    Wire__Route route = route_of(script, sent->request->partition);
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = status;
    response.error = (char *)error;
    response.route = &route;
    deliver(script, sent, response);
}

/* Whether it is a request that the script answers by itself. */
static bool answer_routine(struct script *script, const struct sent *sent)
{
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    switch (sent->request->op_case) {
    case WIRE__REQUEST__OP_HELLO:
        welcome.node_id = node_ids[sent->node];
        welcome.cluster_id = script->cluster_ids[sent->node];
        welcome.addresses = (char **)addresses;
        welcome.n_addresses = SCRIPT_NODES;
        deliver(script, sent, RESPONSE(WELCOME, welcome, &welcome));
        return true;
    case WIRE__REQUEST__OP_PING:
        script->pings++;
        deliver_status(script, sent, WIRE__STATUS__OK, "");
        return true;
    case WIRE__REQUEST__OP_LOOKUP:
        script->lookups++;
        if (!script->holds_lookups)
            deliver_queue(script, sent);
        return !script->holds_lookups;
    case WIRE__REQUEST__OP_OPEN_SESSION:
        deliver(script, sent, RESPONSE(SESSION, session, ++script->last_session));
        return true;
    case WIRE__REQUEST__OP_DESCRIBE:
        /* Only a probe names no version. */
        if (!sent->request->version)
            deliver_status(script, sent, WIRE__STATUS__MOVED, "");
        return !sent->request->version;
    default:
        return false;
    }
}

/* Whether the session has heard anything. */
static bool play_nodes(struct script *script)
{
    bool heard = false;
    for (int node = 0; node < SCRIPT_NODES; node++) {
        if (script->nodes[node] == NODE_DEAD && script->connections[node]) {
            client_session_closed(script->session, script->now, script->connections[node],
                                  "Connection refused");
            script->connections[node] = 0;
            heard = true;
        }
    }
    for (struct sent *sent = script->sent; sent < script->sent + script->sent_count; sent++) {
        if (!sent->handled && script->nodes[sent->node] != NODE_UP)
            sent->handled = true;
        else if (!sent->handled && answer_routine(script, sent))
            heard = sent->handled = true;
    }
    return heard;
}

static void settle(struct script *script)
{
    do
        script->deadline = client_session_step(script->session, script->now);
    while (play_nodes(script));
    ck_assert_uint_gt(script->deadline, script->now);
}

/* Steps only at the deadlines that the session asks for, so a missing one shows. */
void script_run(struct script *script, uint64_t duration_ms)
{
    uint64_t end = script->now + duration_ms;
    for (settle(script); script->deadline <= end; settle(script))
        script->now = script->deadline;
    script->now = end;
}

void script_kill(struct script *script, int node)
{
    script->nodes[node] = NODE_DEAD;
    script_run(script, 0);
}

struct sent *script_next(struct script *script)
{
    for (struct sent *sent = script->sent; sent < script->sent + script->sent_count; sent++) {
        if (!sent->handled) {
            sent->handled = true;
            return sent;
        }
    }
    return NULL;
}

struct sent *script_expect(struct script *script, Wire__Request__OpCase op, uint64_t within_ms)
{
    uint64_t end = script->now + within_ms;
    struct sent *sent;
    for (settle(script); !(sent = script_next(script)); settle(script)) {
        ck_assert_msg(script->deadline <= end, "no request with op %d came in time", op);
        script->now = script->deadline;
    }
    ck_assert_int_eq(sent->request->op_case, op);
    return sent;
}

void script_reply(struct script *script, const struct sent *sent, Wire__Response response)
{
    deliver(script, sent, response);
    settle(script);
}

void reply_status(struct script *script, const struct sent *sent, Wire__Status status,
                  const char *error)
{
    deliver_status(script, sent, status, error);
    settle(script);
}

void reply_queue(struct script *script, const struct sent *sent)
{
    deliver_queue(script, sent);
    settle(script);
}

void reply_enqueued(struct script *script, const struct sent *sent, uint64_t first_seq)
{
    Wire__Enqueued enqueued = WIRE__ENQUEUED__INIT;
    enqueued.first_seq = first_seq;
    script_reply(script, sent, RESPONSE(ENQUEUED, enqueued, &enqueued));
}

void reply_messages(struct script *script, const struct sent *sent, size_t count, bool more)
{
    uint32_t sizes[8] = {0};
    uint64_t steps[8] = {1, 1, 1, 1, 1, 1, 1, 1};
    Wire__Batch batch = WIRE__BATCH__INIT;
    Wire__Messages messages = WIRE__MESSAGES__INIT;
    batch.n_body_sizes = messages.n_seq_steps = messages.n_time_steps = count;
    batch.body_sizes = sizes;
    messages.seq_steps = messages.time_steps = steps;
    messages.batch = &batch;
    messages.more = more;
    script_reply(script, sent, RESPONSE(MESSAGES, messages, &messages));
}

void reply_count(struct script *script, const struct sent *sent, uint64_t count)
{
    script_reply(script, sent, RESPONSE(COUNT, count, count));
}

void reply_described(struct script *script, const struct sent *sent)
{
    Wire__PartitionState state = WIRE__PARTITION_STATE__INIT;
    script_reply(script, sent, RESPONSE(PARTITION, partition, &state));
}

struct client_call *start_request(struct script *script, Wire__Request request)
{
    return client_call_start(script->session, script->now,
                             &(struct client_request){.request = &request, .queue = "q"});
}

struct client_call *start_enqueue(struct script *script, const char *keys)
{
    uint32_t body_sizes[8] = {0}, key_sizes[8];
    uint8_t key_bytes[8];
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_body_sizes = batch.n_key_sizes = strlen(keys);
    batch.body_sizes = body_sizes;
    batch.key_sizes = key_sizes;
    batch.keys.data = key_bytes;
    for (size_t i = 0; keys[i]; i++) {
        key_sizes[i] = keys[i] != ' ';
        key_bytes[batch.keys.len] = (uint8_t)keys[i];
        batch.keys.len += key_sizes[i];
    }
    return start_request(script, REQUEST(ENQUEUE, enqueue, &batch));
}

struct client_call *start_take(struct script *script, uint32_t max_count, uint32_t wait_ms)
{
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = max_count;
    take.wait_ms = wait_ms;
    return start_request(script, REQUEST(TAKE, take, &take));
}

shardq_status status_of(const struct client_call *call)
{
    ck_assert_msg(client_call_result(call), "the call has not finished");
    return client_call_result(call)->status;
}

size_t messages_taken(const struct client_call *call)
{
    size_t count = 0;
    for (const struct client_answer *at = client_call_result(call)->answers; at; at = at->next)
        count += at->response->messages->n_seq_steps;
    return count;
}
