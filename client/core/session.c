/* The session's life, and the events that a driver reports. state.h lists the parts below it. */
#include "client/core/session.h"

#include "client/core/call_runner.h"
#include "client/core/dispatch.h"
#include "client/core/remote_queue.h"
#include "client/core/state.h"
#include "proto/borrowing.h"

#include <ctype.h>
#include <openssl/crypto.h>

enum {
    QUEUE_IDLE_MS = SESSION_IDLE_MS / 5,
};

struct client_session *client_session_create(const struct client_config *config,
                                             const struct client_io *io)
{
    struct client_session *session = calloc(1, sizeof(*session));
    if (!session)
        return NULL;
    session->io = *io;
    session->timeout_ms = config->timeout_ms;
    session->random = config->seed;
    session->deadline = NEVER;
    SET_TEXT(session->name, config->name ? config->name : "");
    for (size_t i = 0; i < config->address_count; i++) {
        if (!endpoint_at(session, config->addresses[i])) {
            client_session_destroy(session);
            return NULL;
        }
    }
    return session;
}

void client_session_destroy(struct client_session *session)
{
    if (!session)
        return;
    while (session->calls)
        client_call_free(session->calls);
    while (session->finished)
        client_call_free(session->finished);
    while (session->collected)
        client_call_free(session->collected);
    remote_queues_expire(session, NEVER);
    while (session->endpoints) {
        struct endpoint *endpoint = session->endpoints;
        session->endpoints = endpoint->next;
        if (endpoint->state != ENDPOINT_DOWN)
            session->io.close(session->io.context, endpoint->connection);
        free(endpoint);
    }
    OPENSSL_cleanse(session->secret, sizeof(session->secret));
    free(session);
}

/* The endpoints go down first, which keeps the owner sessions from being closed at their owners. */
void client_session_disown(struct client_session *session, const char *name, uint64_t seed)
{
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        endpoint_lost(session, endpoint, "");
        endpoint->failures = 0;
        endpoint->redial_at = 0;
    }
    call_runner_abandon(session, "it was under way at a fork, and is the parent process's to end");
    remote_queues_expire(session, NEVER);
    if (name)
        SET_TEXT(session->name, name);
    session->random = seed;
}

void client_session_set_timeout(struct client_session *session, uint32_t timeout_ms)
{
    session->timeout_ms = timeout_ms;
}

void client_session_on_warning(struct client_session *session, client_warned *warned, void *context)
{
    session->warned = warned;
    session->warned_context = context;
}

const char *client_session_set_key(struct client_session *session, const char *text)
{
    text += strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    struct slice key = slice_of_text(text + strspn(text, " \t\r\n"));
    while (key.size && isspace(key.data[key.size - 1]))
        key.size--;
    return key_text_split(key, session->key_id, session->secret);
}

static struct endpoint *hear(struct client_session *session, uint64_t now_ms, uint64_t connection)
{
    client_session_set_time(session, now_ms);
    struct endpoint *endpoint = endpoint_of_connection(session, connection);
    if (endpoint) {
        endpoint->heard_at = session->now;
        endpoint->pinged_at = 0;
    }
    return endpoint;
}

void client_session_heard(struct client_session *session, uint64_t now_ms, uint64_t connection)
{
    hear(session, now_ms, connection);
}

void client_session_frame(struct client_session *session, uint64_t now_ms, uint64_t connection,
                          struct slice message, struct payload *payload)
{
    struct endpoint *endpoint = hear(session, now_ms, connection);
    if (!endpoint)
        return;
    struct client_answer *answer = calloc(1, sizeof(*answer));
    if (answer)
        answer->response =
            decode_borrowing(&answer->arena, &wire__response__descriptor, message, payload);
    if (!answer || !answer->response) {
        endpoint_hang_up(session, endpoint, "its answer is malformed, or memory ran out");
        dispatch_recall_lost(session);
        client_answer_free(answer);
    } else if (endpoint->state == ENDPOINT_DIALING) {
        endpoint_greeted(session, endpoint, answer->response);
        client_answer_free(answer);
    } else if (!answer->response->id &&
               answer->response->result_case == WIRE__RESPONSE__RESULT_WELCOME) {
        endpoints_learn(session, answer->response->welcome);
        client_answer_free(answer);
    } else {
        dispatch_answer(session, endpoint, answer);
    }
}

void client_session_closed(struct client_session *session, uint64_t now_ms, uint64_t connection,
                           const char *reason)
{
    client_session_set_time(session, now_ms);
    struct endpoint *endpoint = endpoint_of_connection(session, connection);
    if (endpoint)
        endpoint_lost(session, endpoint, reason ? reason : "the connection closed");
    dispatch_recall_lost(session);
}

void client_session_refused(struct client_session *session, uint64_t now_ms, uint64_t connection,
                            const char *reason)
{
    struct endpoint *endpoint = endpoint_of_connection(session, connection);
    bool greeting = endpoint && endpoint->state == ENDPOINT_DIALING;
    client_session_closed(session, now_ms, connection, reason);
    if (greeting)
        endpoint->refusal = SHARDQ_DENIED;
}

uint64_t client_session_cluster_id(const struct client_session *session)
{
    return session->cluster_id;
}

bool client_session_has_connected(const struct client_session *session)
{
    return session->welcomed;
}

bool client_session_unreachable(const struct client_session *session, char *text, size_t size)
{
    return session->calls && endpoints_explain(session, text, size);
}

uint64_t client_session_step(struct client_session *session, uint64_t now_ms)
{
    client_session_set_time(session, now_ms);
    if (session->now >= session->expire_at) {
        remote_queues_expire(session, session->now - MIN(session->now, QUEUE_IDLE_MS));
        session->expire_at = session->now + QUEUE_IDLE_MS;
    }
    do {
        session->needs_pass = false;
        session->deadline = NEVER;
        session->pass++;
        call_runner_step(session);
        dispatch_step(session);
        if (endpoints_step(session))
            dispatch_recall_lost(session);
    } while (session->needs_pass);
    return session->deadline == NEVER ? NEVER : session->deadline + session->late_ms;
}
