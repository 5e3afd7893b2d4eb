#include "cluster/requests/requests.h"

#include "proto/borrowing.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    BUSY_RETRY_MS = 100
};

struct inbound *inbound_find(const struct requests *table, uint64_t id)
{
    struct inbound *connection;
    HASH_FIND(hh, table->connections, &id, sizeof(id), connection);
    return connection;
}

struct inbound *inbound_ensure(struct requests *table, uint64_t id)
{
    struct inbound *connection = inbound_find(table, id);
    if (!connection) {
        connection = NEW(struct inbound);
        connection->id = id;
        HASH_ADD(hh, table->connections, id, sizeof(id), connection);
    }
    return connection;
}

void inbound_free(struct requests *table, struct inbound *connection)
{
    INVARIANT(!connection->requests && !connection->request_bytes);
    VECTOR_FREE(&connection->forwarded_to);
    HASH_DEL(table->connections, connection);
    free(connection->claim);
    free(connection);
}

bool inbound_has_forwarded_to(const struct inbound *connection, const struct peer *peer)
{
    VECTOR_EACH (other, &connection->forwarded_to)
        if (*other == peer)
            return true;
    return false;
}

static const struct node_client *client_of(struct request *request, const Wire__Forwarded *via)
{
    if (!*via->address || (unsigned)via->protocol >= COUNTED_PROTOCOLS)
        return NULL;
    struct node_client *client = request_allocate(request, sizeof(*client));
    client->protocol = via->protocol;
    snprintf(client->address, sizeof(client->address), "%s", via->address);
    return client;
}

struct request *request_create(struct requests *table, struct inbound *connection,
                               const Wire__Forwarded *via, struct slice message,
                               struct payload *payload)
{
    struct request *request = NEW(struct request);
    request->table = table;
    table->count++;
    request->arena.cap_bytes = message.size + LIMIT_DECODED_GROWTH_BYTES;
    request->call.request =
        decode_borrowing(&request->arena, &wire__request__descriptor, message, payload);
    if (!request->call.request) {
        request_free(request);
        return NULL;
    }
    request->connection = connection;
    request->connection_id = connection->id;
    if (via) {
        request->forwarded_for = client_of(request, via);
        request->client = via->client;
        request->call.access_key = via->access_key;
    } else if (connection->key) {
        request->call.access_key = connection->key->mark;
    }
    request->arrived_at_ms = table->env->now.steady_ms;
    DL_APPEND(connection->requests, request);
    return request;
}

void *request_allocate(struct request *request, size_t size)
{
    return memory_must(arena_allocate(&request->arena, size));
}

void request_abandon(struct request *request)
{
    if (request->connection) {
        INVARIANT(request->connection->request_bytes >= request->charged_bytes);
        DL_DELETE(request->connection->requests, request);
        request->connection->request_bytes -= request->charged_bytes;
    }
    request->connection = NULL;
    request->call.abandoned = true;
}

static void count_answer(struct node_env *env, const struct request *request, Wire__Status status)
{
    const Wire__Request *message = request->call.request;
    INVARIANT((unsigned)message->op_case < COUNTED_OPS && (unsigned)status < COUNTED_STATUSES);
    env->counters.requests[message->op_case]++;
    env->counters.statuses[status]++;
    enum timed_op op = TIMED_OPS;
    if (message->op_case == WIRE__REQUEST__OP_ENQUEUE ||
        message->op_case == WIRE__REQUEST__OP_PRODUCE)
        op = TIMED_ENQUEUE;
    else if (message->op_case == WIRE__REQUEST__OP_TAKE && !message->take->wait_ms)
        op = TIMED_TAKE;
    else if (message->op_case == WIRE__REQUEST__OP_SETTLE)
        op = TIMED_SETTLE;
    if (op != TIMED_OPS && status == WIRE__STATUS__OK)
        durations_add(&env->counters.durations[op],
                      1000 * (env->now.steady_ms - request->arrived_at_ms));
}

void request_respond(struct request *request, Wire__Response *response)
{
    struct node_env *env = request->table->env;
    request->answered = true;
    request->status = response->status;
    request->counted = response->result_case == WIRE__RESPONSE__RESULT_COUNT;
    request->count = request->counted ? response->count : 0;
    if (!request->connection)
        return;
    response->id = request->call.request->id;
    if (request->client) {
        struct buffer message = {0};
        binary_encode(&message, &response->base);
        Wire__Forwarded forwarded = WIRE__FORWARDED__INIT;
        forwarded.client = request->client;
        forwarded.message = binary_of(buffer_slice(&message));
        env_send(env, request->connection->id, &PEER_FRAME(RESPONSE, response, &forwarded).base);
        buffer_free(&message);
    } else {
        env_send_sharing(env, request->connection->id, &response->base, request->call.bodies);
    }
    env_lock(env);
    count_answer(env, request, response->status);
    request_abandon(request);
    env_unlock(env);
}

bool request_was_denied(const struct request *request)
{
    return request->answered && request->status == WIRE__STATUS__DENIED;
}

static void release(struct request *request)
{
    arena_free(&request->arena);
    free(request);
}

void request_dispose(struct request *request)
{
    DL_DELETE(request->table->ended, request);
    release(request);
}

void request_free(struct request *request)
{
    struct requests *table = request->table;
    env_lock(table->env);
    INVARIANT(table->count > 0 && table->bytes >= request->charged_bytes);
    request_abandon(request);
    table->bytes -= request->charged_bytes;
    table->count--;
    bool audited = request->audit || request_was_denied(request);
    if (audited)
        DL_APPEND(table->ended, request);
    env_unlock(table->env);
    if (!audited)
        release(request);
}

void request_answer(struct request *request, Wire__Response *response)
{
    request_respond(request, response);
    request_free(request);
}

void request_fail(struct request *request, Wire__Status status, const char *format, ...)
{
    char error[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, sizeof(error), format, arguments);
    va_end(arguments);
    Wire__Response response = FAILURE(status, error);
    response.retry_after_ms = status == WIRE__STATUS__BUSY ? BUSY_RETRY_MS : 0;
    request_answer(request, &response);
}
