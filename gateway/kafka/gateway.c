/* A connection's requests start in the order of their arrival, and are answered in that order. One
 * starts when those before it have ended, or have all allowed it to overlap.
 *
 * Jobs only mark their connection as changed. Replies are sent and connections freed here, so no
 * handler ever runs within another.
 *
 * A node that is stopping starts nothing new. It has not carried out the requests that it leaves
 * unanswered, so the client's retry at another node is no duplicate. */
#include "gateway/core/audit.h"
#include "gateway/kafka/apis.h"

#include "cluster/node.h"

#include <utlist.h>

enum {
    RUNNING_REQUESTS = 64, /* a connection with this many unanswered is not read */
};

struct kafka_gateway *kafka_gateway_create(struct gateway *core, const struct kafka_config *config)
{
    struct kafka_gateway *gateway = NEW(struct kafka_gateway);
    *gateway = (struct kafka_gateway){.core = core, .config = *config};
    return gateway;
}

static struct kafka_connection *find_connection(const struct kafka_gateway *gateway, uint64_t id)
{
    struct kafka_connection *connection;
    HASH_FIND(hh, gateway->connections, &id, sizeof(id), connection);
    return connection;
}

static void free_turn(struct kafka_connection *connection, struct kafka_turn *turn)
{
    connection->gateway->request_bytes -= turn->bytes.size;
    connection->turn_count--;
    if (connection->waiting == turn)
        connection->waiting = turn->next;
    DL_DELETE(connection->turns, turn);
    buffer_free(&turn->bytes);
    free(turn->reply);
    free(turn);
}

static void unmark(struct kafka_connection *connection)
{
    if (connection->changed_prev)
        DL_DELETE2(connection->gateway->changed, connection, changed_prev, changed_next);
    connection->changed_prev = NULL;
}

static void free_connection(struct kafka_connection *connection)
{
    while (connection->turns)
        free_turn(connection, connection->turns);
    kafka_attachments_free(&connection->attachments);
    unmark(connection);
    HASH_DEL(connection->gateway->connections, connection);
    free(connection);
}

void kafka_gateway_destroy(struct kafka_gateway *gateway)
{
    kafka_jobs_cancel(gateway);
    struct kafka_connection *connection, *next;
    HASH_ITER (hh, gateway->connections, connection, next)
        free_connection(connection);
    kafka_jobs_cancel(gateway);
    kafka_attachments_free(&gateway->attachments);
    kafka_jobs_cancel(gateway);
    free(gateway);
}

static void hang_up(struct kafka_connection *connection)
{
    connection->closed = true;
    for (struct kafka_turn *turn = connection->turns; turn; turn = turn->next)
        if (turn->job)
            job_hang_up(&turn->job->core);
}

static void close_connection(struct kafka_connection *connection)
{
    const struct kafka_io *io = &connection->gateway->config.io;
    if (!connection->closed)
        io->close(io->context, connection->id);
    hang_up(connection);
    while (connection->waiting)
        free_turn(connection, connection->waiting);
}

/* Kafka has no reply for a request that cannot be understood, and closes the connection too. */
static const char *start(struct kafka_connection *connection, struct kafka_turn *turn,
                         const struct kafka_api *api, int64_t version)
{
    if (!api)
        return "docs/kafka.md lists the APIs that are served";
    if (version < api->oldest || (version > api->newest && api->key != KAFKA_API_VERSIONS_KEY))
        return "that version is not served; let the client ask for the API versions";
    if (!api->before_login && gateway_keys(connection->gateway->core) && !kafka_key(connection)) {
        /* A client that had logged in has had its key revoked since. */
        struct audit_report report = {.act = api->name,
                                      .key_id = connection->key_id,
                                      .denial = *connection->key_id ? WIRE__DENIAL__UNKNOWN_KEY
                                                                    : WIRE__DENIAL__NO_KEY};
        gateway_audit(connection->gateway->core, WIRE__AUDIT_PROTOCOL__KAFKA, connection->host,
                      report);
        return "this node has access keys; log in with one, by SASL";
    }
    return kafka_job_start(connection, turn, api)
               ? NULL
               : "the request is malformed, or its arrays are too long";
}

static bool may_start(const struct kafka_connection *connection, const struct kafka_api *api)
{
    size_t count = 0;
    for (const struct kafka_turn *turn = connection->turns; turn != connection->waiting;
         turn = turn->next)
        if (++count == RUNNING_REQUESTS || turn->closes ||
            (turn->job && (!turn->job->overlaps || turn->job->api != api)))
            return false;
    return !connection->gateway->core->draining;
}

static bool start_next(struct kafka_connection *connection)
{
    struct kafka_turn *turn = connection->waiting;
    if (!turn)
        return false;
    struct wire_reader header = wire_reader_of(buffer_slice(&turn->bytes));
    int16_t key = (int16_t)wire_read_int(&header, sizeof(int16_t));
    int16_t version = (int16_t)wire_read_int(&header, sizeof(int16_t));
    const struct kafka_api *api = kafka_api_find(key);
    if (!may_start(connection, api))
        return false;
    connection->waiting = turn->next;
    const char *problem = start(connection, turn, api, version);
    if (problem) {
        turn->closes = true;
        kafka_warn(connection->gateway, "closed a connection with %s, at version %d of API %d: %s",
                   connection->host, version, key, problem);
    }
    return true;
}

static void send_replies(struct kafka_connection *connection)
{
    const struct kafka_io *io = &connection->gateway->config.io;
    for (struct kafka_turn *turn;
         (turn = connection->turns) != connection->waiting && !turn->job;) {
        if (turn->reply)
            io->send(io->context, connection->id, turn->reply);
        turn->reply = NULL;
        bool closes = turn->closes;
        free_turn(connection, turn);
        if (closes)
            close_connection(connection);
        if (connection->turns && connection->turns->job)
            job_wake(&connection->turns->job->core);
    }
}

/* A client may close its connection right after requests that need no reply, so those that have
 * arrived are carried out all the same. A connection whose requests must wait is not read further.
 */
static void advance(struct kafka_connection *connection)
{
    do
        send_replies(connection);
    while (start_next(connection));
    unmark(connection);
    const struct kafka_config *config = &connection->gateway->config;
    bool paused = connection->turn_count >= RUNNING_REQUESTS ||
                  (connection->waiting && connection->turns->prev->bytes.size > KAFKA_LOGIN_BYTES);
    if (connection->closed && !connection->turns)
        free_connection(connection);
    else if (paused != connection->paused)
        config->io.pause(config->io.context, connection->id, connection->paused = paused);
}

void kafka_gateway_frame(struct kafka_gateway *gateway, struct instant now, uint64_t id,
                         struct slice message)
{
    const struct kafka_io *io = &gateway->config.io;
    gateway->core->now = now;
    struct kafka_connection *connection = find_connection(gateway, id);
    /* Until it has joined, the node knows no brokers, and the client is better off at another. */
    if (!connection && (node_phase(gateway->core->sessions.node) == NODE_STARTING ||
                        !gateway_format(gateway->core))) {
        io->close(io->context, id);
        return;
    }
    if (!connection) {
        connection = NEW(struct kafka_connection);
        *connection = (struct kafka_connection){.id = id, .gateway = gateway};
        io->host(io->context, id, connection->host);
        HASH_ADD(hh, gateway->connections, id, sizeof(connection->id), connection);
    }
    struct kafka_turn *turn = NEW(struct kafka_turn);
    buffer_append(&turn->bytes, message.data, message.size);
    gateway->request_bytes += message.size;
    DL_APPEND(connection->turns, turn);
    connection->turn_count++;
    if (!connection->waiting)
        connection->waiting = turn;
    advance(connection);
}

void kafka_gateway_closed(struct kafka_gateway *gateway, uint64_t id)
{
    struct kafka_connection *connection = find_connection(gateway, id);
    if (!connection)
        return;
    hang_up(connection);
    kafka_mark_changed(connection);
}

bool kafka_gateway_step(struct kafka_gateway *gateway)
{
    bool changed = gateway->changed != NULL;
    while (gateway->changed)
        advance(gateway->changed);
    return changed;
}

bool kafka_gateway_admits(const struct kafka_gateway *gateway, uint64_t id)
{
    const struct kafka_connection *connection = find_connection(gateway, id);
    return !gateway_keys(gateway->core) || (connection && *connection->key_id);
}

bool kafka_gateway_is_full(const struct kafka_gateway *gateway)
{
    return gateway->request_bytes > gateway->config.memory_bytes / 2;
}
