#include "server/local.h"

#include "base/vector.h"
#include "cluster/node.h"
#include "server/system.h"

#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

typedef VECTOR(struct frame *) frame_queue;

/* A connection. It lasts until the side that did not close it has been told. */
struct pipe {
    uint64_t id;
    UT_hash_handle hh;
    struct local_client *client; /* NULL once that has no more use for it */
    bool closed_by_node;
    char *key_id; /* until the node has been told */
    frame_queue to_node, to_client;
};

struct local_client {
    struct local_client *prev, *next;
    struct local *local;
    struct local_client_config config;
    struct client_session *session;
    uint64_t step_at_ms; /* a step costs as much as there are calls, so idle ones get none */
};

struct local {
    struct node *node;
    const char *address;
    struct local_client *clients;
    struct pipe *pipes;
    uint64_t last_id;
};

static struct pipe *find(const struct local *local, uint64_t id)
{
    struct pipe *pipe;
    HASH_FIND(hh, local->pipes, &id, sizeof(id), pipe);
    return pipe;
}

static void frames_free(frame_queue *frames)
{
    VECTOR_EACH (frame, frames)
        free(*frame);
    VECTOR_FREE(frames);
}

static void pipe_free(struct pipe *pipe)
{
    frames_free(&pipe->to_node);
    frames_free(&pipe->to_client);
    free(pipe->key_id);
    free(pipe);
}

/* ---- The node's side */

struct local *local_create(struct node *node, const char *address)
{
    struct local *local = NEW(struct local);
    *local = (struct local){.node = node, .address = address, .last_id = LOCAL_CONNECTION_BIT};
    return local;
}

void local_destroy(struct local *local)
{
    INVARIANT(!local->clients);
    struct pipe *pipe = local->pipes;
    HASH_CLEAR(hh, local->pipes);
    for (struct pipe *next; pipe; pipe = next) {
        next = pipe->hh.next;
        pipe_free(pipe);
    }
    free(local);
}

void local_send(struct local *local, uint64_t id, struct frame *frame)
{
    struct pipe *pipe = find(local, id);
    if (pipe && !pipe->closed_by_node)
        VECTOR_PUSH(&pipe->to_client, frame);
    else
        free(frame);
}

void local_close(struct local *local, uint64_t id)
{
    struct pipe *pipe = find(local, id);
    if (pipe)
        pipe->closed_by_node = true;
}

/* ---- The clients' side */

/* A dial to another node fails, which makes the session ask this one to forward. */
static uint64_t io_dial(void *context, const char *address)
{
    struct local_client *client = context;
    struct local *local = client->local;
    struct pipe *pipe = NEW(struct pipe);
    pipe->id = ++local->last_id;
    pipe->client = client;
    pipe->closed_by_node = strcmp(address, local->address) != 0;
    if (client->config.key_id && !pipe->closed_by_node)
        pipe->key_id = memory_must(strdup(client->config.key_id));
    HASH_ADD(hh, local->pipes, id, sizeof(pipe->id), pipe);
    return pipe->id;
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    const struct local_client *client = context;
    VECTOR_PUSH(&find(client->local, connection)->to_node, frame);
}

static void io_close(void *context, uint64_t connection)
{
    const struct local_client *client = context;
    find(client->local, connection)->client = NULL;
}

struct local_client *local_client_open(struct local *local,
                                       const struct local_client_config *config)
{
    struct local_client *client = NEW(struct local_client);
    *client = (struct local_client){.local = local, .config = *config, .step_at_ms = NEVER};
    client->config.key_id = config->key_id ? memory_must(strdup(config->key_id)) : NULL;
    struct client_config session = {.addresses = &local->address,
                                    .address_count = 1,
                                    .name = config->name,
                                    .timeout_ms = config->timeout_ms,
                                    .seed = system_random()};
    struct client_io io = {.context = client, .dial = io_dial, .send = io_send, .close = io_close};
    client->session = memory_must(client_session_create(&session, &io));
    DL_APPEND(local->clients, client);
    return client;
}

void local_client_close(struct local_client *client)
{
    client_session_destroy(client->session);
    DL_DELETE(client->local->clients, client);
    free((char *)client->config.key_id);
    free(client);
}

struct client_call *local_client_call(struct local_client *client,
                                      const struct client_request *request)
{
    client->step_at_ms = 0;
    return memory_must(client_call_start(client->session, system_now().steady_ms, request));
}

void local_client_cut_short(struct local_client *client, struct client_call *call)
{
    client->step_at_ms = 0;
    client_call_cut_short(call);
}

/* ---- Between them */

static void tell_client(struct pipe *pipe, uint64_t now_ms)
{
    struct local_client *client = pipe->client;
    if (client && (pipe->to_client.count || pipe->closed_by_node))
        client->step_at_ms = 0;
    VECTOR_EACH (frame, &pipe->to_client) {
        if (pipe->client)
            client_session_frame(client->session, now_ms, pipe->id, frame_message(*frame));
        free(*frame);
    }
    pipe->to_client.count = 0;
    if (pipe->client && pipe->closed_by_node) {
        client_session_closed(client->session, now_ms, pipe->id, "the node closed the connection");
        pipe->client = NULL;
    }
}

static void step_client(struct local_client *client, uint64_t now_ms)
{
    while (client->step_at_ms <= now_ms) {
        client->step_at_ms = client_session_step(client->session, now_ms);
        for (struct client_call *call; (call = client_session_finished(client->session));)
            client->config.finished(client->config.context, call);
    }
}

/* Returns whether there is anything new for either side to act on. */
static bool tell_node(struct local *local, struct pipe *pipe, struct instant now)
{
    bool news = pipe->to_node.count || pipe->closed_by_node || !pipe->client;
    /* If the key has been removed, the node refuses the Hello. */
    if (pipe->key_id)
        node_admit(local->node, pipe->id, pipe->key_id);
    free(pipe->key_id);
    pipe->key_id = NULL;
    VECTOR_EACH (frame, &pipe->to_node) {
        if (!pipe->closed_by_node)
            node_frame(local->node, now, pipe->id, frame_message(*frame));
        free(*frame);
    }
    pipe->to_node.count = 0;
    if (pipe->client)
        return news;
    if (!pipe->closed_by_node)
        node_closed(local->node, now, pipe->id);
    HASH_DEL(local->pipes, pipe);
    pipe_free(pipe);
    return news;
}

uint64_t local_step(struct local *local, struct instant now)
{
    uint64_t deadline_ms = NEVER;
    struct pipe *pipe, *next;
    HASH_ITER (hh, local->pipes, pipe, next)
        tell_client(pipe, now.steady_ms);
    struct local_client *client;
    DL_FOREACH (local->clients, client)
        step_client(client, now.steady_ms);
    DL_FOREACH (local->clients, client)
        deadline_ms = MIN(deadline_ms, client->step_at_ms);
    HASH_ITER (hh, local->pipes, pipe, next)
        if (tell_node(local, pipe, now))
            deadline_ms = 0;
    return deadline_ms;
}
