/* The session's life, its clock, and the events that a driver reports. */
#include "client/core/core.h"

#include <openssl/crypto.h>

enum {
    LATENESS_ALLOWED_MS = 100,
    LISTING_IDLE_MS = SESSION_IDLE_MS / 5,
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
    listings_expire(session, NEVER);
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

void client_session_set_timeout(struct client_session *session, uint32_t timeout_ms)
{
    session->timeout_ms = timeout_ms;
}

/* The clock stands still while the driver is late. A program that was stopped, or busy writing its
 * output, has not been retrying, and its nodes have not been silent. */
void client_session_set_time(struct client_session *session, uint64_t now_ms)
{
    uint64_t now = MAX(now_ms - session->late_ms, session->now);
    if (session->deadline != NEVER && now > session->deadline + LATENESS_ALLOWED_MS) {
        now = session->deadline + LATENESS_ALLOWED_MS;
        session->late_ms = now_ms - now;
    }
    session->now = now;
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
                          struct slice message)
{
    struct endpoint *endpoint = hear(session, now_ms, connection);
    if (!endpoint)
        return;
    struct client_answer *answer = calloc(1, sizeof(*answer));
    if (answer)
        answer->response =
            arena_decode(&answer->arena, &wire__response__descriptor, message.data, message.size);
    if (!answer || !answer->response) {
        endpoint_hang_up(session, endpoint, "its answer is malformed, or memory ran out");
        client_answer_free(answer);
    } else if (endpoint->state == ENDPOINT_DIALING) {
        endpoint_greeted(session, endpoint, answer->response);
        client_answer_free(answer);
    } else {
        exchanges_answer(session, endpoint, answer);
    }
}

void client_session_closed(struct client_session *session, uint64_t now_ms, uint64_t connection,
                           const char *reason)
{
    client_session_set_time(session, now_ms);
    struct endpoint *endpoint = endpoint_of_connection(session, connection);
    if (endpoint)
        endpoint_lost(session, endpoint, reason ? reason : "the connection closed");
}

bool client_session_unreachable(const struct client_session *session, char *text, size_t size)
{
    return session->calls && endpoints_explain(session, text, size);
}

uint64_t client_session_step(struct client_session *session, uint64_t now_ms)
{
    client_session_set_time(session, now_ms);
    if (session->now >= session->expire_at) {
        listings_expire(session, session->now - MIN(session->now, LISTING_IDLE_MS));
        session->expire_at = session->now + LISTING_IDLE_MS;
    }
    do {
        session->stirred = false;
        session->deadline = NEVER;
        session->pass++;
        calls_step(session);
        exchanges_step(session);
        endpoints_step(session);
    } while (session->stirred);
    return session->deadline == NEVER ? NEVER : session->deadline + session->late_ms;
}
