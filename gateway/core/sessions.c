#include "gateway/core/sessions.h"

#include "base/invariant.h"
#include "base/random.h"
#include "base/vector.h"
#include "cluster/node.h"
#include "proto/limits.h"

#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

enum {
    /* A session can have only so many takes waiting, and each of its steps visits all its calls. */
    JOBS_PER_SHARED_SESSION = LIMIT_UNSETTLED / 4
};

typedef VECTOR(struct frame *) frame_queue;

/* A pipe lasts until the side that did not close it has been told. */
struct pipe {
    uint64_t id;
    UT_hash_handle hh;
    struct native_session *session; /* NULL once the session has closed it, or has been told */
    bool closed_by_node;
    char *key_id; /* the authenticated key, until node_admit() has been given it */
    frame_queue to_node, to_session;
};

static struct pipe *find_pipe(const struct session_pool *pool, uint64_t id)
{
    struct pipe *pipe;
    HASH_FIND(hh, pool->pipes, &id, sizeof(id), pipe);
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
    frames_free(&pipe->to_session);
    free(pipe->key_id);
    free(pipe);
}

/* ---- The node's end */

void sessions_node_send(struct session_pool *pool, uint64_t id, struct frame *frame)
{
    struct pipe *pipe = find_pipe(pool, id);
    if (pipe && !pipe->closed_by_node)
        VECTOR_PUSH(&pipe->to_session, memory_must(frame_flatten(frame)));
    else
        frame_free(frame);
}

void sessions_node_close(struct session_pool *pool, uint64_t id)
{
    struct pipe *pipe = find_pipe(pool, id);
    if (pipe)
        pipe->closed_by_node = true;
}

/* ---- The sessions' end */

/* A dial to any other node fails, which makes the session ask this node to forward. */
static uint64_t io_dial(void *context, const char *address)
{
    struct native_session *session = context;
    struct session_pool *pool = session->pool;
    struct pipe *pipe = NEW(struct pipe);
    pipe->id = PIPE_CONNECTION_BIT + ++pool->pipes_opened;
    pipe->session = session;
    pipe->closed_by_node = strcmp(address, pool->address) != 0;
    if (*session->key_id && !pipe->closed_by_node)
        pipe->key_id = memory_must(strdup(session->key_id));
    HASH_ADD(hh, pool->pipes, id, sizeof(pipe->id), pipe);
    return pipe->id;
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    const struct native_session *session = context;
    VECTOR_PUSH(&find_pipe(session->pool, connection)->to_node, frame);
}

static void io_close(void *context, uint64_t connection)
{
    const struct native_session *session = context;
    find_pipe(session->pool, connection)->session = NULL;
}

static struct native_session *session_open(struct session_pool *pool,
                                           const struct session_policy *policy, const char *key_id)
{
    struct native_session *session = NEW(struct native_session);
    *session = (struct native_session){.pool = pool, .policy = policy, .step_at_ms = NEVER};
    session->key_id = memory_must(strdup(key_id));
    struct client_config config = {.addresses = &pool->address,
                                   .address_count = 1,
                                   .name = policy->name,
                                   .timeout_ms = policy->timeout_ms,
                                   .seed = random_next(&pool->random)};
    struct client_io io = {.context = session, .dial = io_dial, .send = io_send, .close = io_close};
    session->client = memory_must(client_session_create(&config, &io));
    DL_APPEND(pool->all, session);
    return session;
}

static void session_close(struct native_session *session)
{
    INVARIANT(!session->jobs);
    client_session_destroy(session->client);
    DL_DELETE(session->pool->all, session);
    free(session->key_id);
    free(session->queues);
    free(session);
}

struct native_session *sessions_acquire(struct session_pool *pool,
                                        const struct session_policy *policy, const char *key_id)
{
    struct native_session *session = policy->shared ? pool->all : NULL;
    while (session && (session->policy != policy || session->jobs >= JOBS_PER_SHARED_SESSION ||
                       strcmp(session->key_id, key_id) != 0))
        session = session->next;
    if (!session)
        session = session_open(pool, policy, key_id);
    session->jobs++;
    return session;
}

void sessions_free(struct session_pool *pool)
{
    struct native_session *session, *next_session;
    DL_FOREACH_SAFE (pool->all, session, next_session)
        session_close(session);
    struct pipe *pipe = pool->pipes;
    HASH_CLEAR(hh, pool->pipes);
    for (struct pipe *next; pipe; pipe = next) {
        next = pipe->hh.next;
        pipe_free(pipe);
    }
}

struct client_call *session_call(struct native_session *session, uint64_t now_ms,
                                 const struct client_request *request)
{
    session->step_at_ms = 0;
    return memory_must(client_call_start(session->client, now_ms, request));
}

void session_cut_short(struct native_session *session, struct client_call *call)
{
    session->step_at_ms = 0;
    client_call_cut_short(call);
}

struct client_call *session_next_finished(struct native_session *session, uint64_t now_ms)
{
    struct client_call *call;
    while (!(call = client_session_finished(session->client)) && session->step_at_ms <= now_ms)
        session->step_at_ms = client_session_step(session->client, now_ms);
    return call;
}

/* ---- Delivery */

static void deliver_to_session(struct pipe *pipe, uint64_t now_ms)
{
    struct native_session *session = pipe->session;
    if (session && (pipe->to_session.count || pipe->closed_by_node))
        session->step_at_ms = 0;
    VECTOR_EACH (frame, &pipe->to_session) {
        struct slice message = frame_message(*frame);
        struct payload *payload = memory_must(frame_into_payload(*frame));
        if (pipe->session)
            client_session_frame(session->client, now_ms, pipe->id, message,
                                 payload_if_large(payload));
        payload_release(payload);
    }
    pipe->to_session.count = 0;
    if (pipe->session && pipe->closed_by_node) {
        client_session_closed(session->client, now_ms, pipe->id, "the node closed the connection");
        pipe->session = NULL;
    }
}

void sessions_receive(struct session_pool *pool, uint64_t now_ms)
{
    struct pipe *pipe, *next;
    HASH_ITER (hh, pool->pipes, pipe, next)
        deliver_to_session(pipe, now_ms);
}

/* Returns whether either side now has something new to act on. */
static bool deliver_to_node(struct session_pool *pool, struct pipe *pipe, struct instant now)
{
    bool news = pipe->to_node.count || pipe->closed_by_node || !pipe->session;
    /* The protocol has authenticated the key, so the node does not challenge the session. If the
     * key has been removed since, this fails, and the node refuses the session's Hello. */
    if (pipe->key_id)
        node_admit(pool->node, pipe->id, pipe->key_id);
    free(pipe->key_id);
    pipe->key_id = NULL;
    VECTOR_EACH (frame, &pipe->to_node) {
        struct slice message = frame_message(*frame);
        struct payload *payload = memory_must(frame_into_payload(*frame));
        if (!pipe->closed_by_node)
            node_frame(pool->node, now, pipe->id, message, payload_if_large(payload));
        payload_release(payload);
    }
    pipe->to_node.count = 0;
    if (pipe->session)
        return news;
    if (!pipe->closed_by_node)
        node_closed(pool->node, now, pipe->id);
    HASH_DEL(pool->pipes, pipe);
    pipe_free(pipe);
    return news;
}

uint64_t sessions_flush(struct session_pool *pool, struct instant now)
{
    uint64_t deadline_ms = NEVER;
    struct native_session *session, *next_session;
    DL_FOREACH_SAFE (pool->all, session, next_session) {
        if (session->jobs || session->policy->shared)
            deadline_ms = MIN(deadline_ms, session->step_at_ms);
        else
            session_close(session);
    }
    struct pipe *pipe, *next;
    HASH_ITER (hh, pool->pipes, pipe, next)
        if (deliver_to_node(pool, pipe, now))
            deadline_ms = 0;
    return deadline_ms;
}
