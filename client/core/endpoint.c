#include "client/core/endpoint.h"

#include "client/core/state.h"
#include "proto/binary.h"

enum {
    FIRST_TIMEOUT_MS = 2000,
    LONGEST_TIMEOUT_MS = 16000,
    DIAL_STAGGER_MS = 50,
    ENOUGH_CONNECTIONS = 4,
};

struct endpoint *endpoint_at(struct client_session *session, const char *address)
{
    struct endpoint **place = &session->endpoints;
    while (*place && strncmp((*place)->address, address, ADDRESS_BYTES - 1) != 0)
        place = &(*place)->next;
    if (!*place && (*place = calloc(1, sizeof(**place)))) {
        SET_TEXT((*place)->address, address);
        (*place)->timeout_ms = FIRST_TIMEOUT_MS;
    }
    return *place;
}

struct endpoint *endpoint_of_connection(const struct client_session *session, uint64_t connection)
{
    struct endpoint *endpoint = session->endpoints;
    while (endpoint && (endpoint->state == ENDPOINT_DOWN || endpoint->connection != connection))
        endpoint = endpoint->next;
    return endpoint;
}

struct endpoint *endpoint_of_node(const struct client_session *session, const char *node_id)
{
    struct endpoint *endpoint = session->endpoints;
    while (endpoint &&
           (endpoint->state != ENDPOINT_READY || strcmp(endpoint->node_id, node_id) != 0))
        endpoint = endpoint->next;
    return endpoint;
}

bool endpoint_healthy(const struct client_session *session, const struct endpoint *endpoint)
{
    return endpoint->state == ENDPOINT_READY &&
           (!endpoint->pinged_at || session->now < endpoint->pinged_at + QUIET_MS);
}

struct endpoint *endpoint_next(const struct client_session *session, const struct endpoint *after,
                               const char *avoid)
{
    struct endpoint *first = NULL;
    bool passed = false;
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint_healthy(session, endpoint) &&
            (!avoid || strcmp(endpoint->node_id, avoid) != 0)) {
            if (passed)
                return endpoint;
            first = first ? first : endpoint;
        }
        passed |= endpoint == after;
    }
    return first;
}

bool endpoint_send(struct client_session *session, struct endpoint *endpoint,
                   Wire__Request *request)
{
    request->id = ++session->last_id;
    struct frame *frame = frame_encode(&request->base);
    if (frame)
        session->io.send(session->io.context, endpoint->connection, frame);
    return frame != NULL;
}

void endpoint_dial(struct client_session *session, struct endpoint *endpoint)
{
    if (endpoint->state != ENDPOINT_DOWN || !time_reached(session, endpoint->redial_at))
        return;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_OLDEST;
    hello.newest_version = PROTOCOL_VERSION;
    hello.key_id = session->key_id;
    Wire__Request request = REQUEST_OF(HELLO, hello, &hello);

    endpoint->state = ENDPOINT_DIALING;
    endpoint->dialed_at = session->now;
    endpoint->connection = session->io.dial(session->io.context, endpoint->address);
    if (!endpoint->connection)
        endpoint_lost(session, endpoint, "out of memory");
    else if (!endpoint_send(session, endpoint, &request))
        endpoint_hang_up(session, endpoint, "out of memory");
}

static void answer_challenge(struct client_session *session, struct endpoint *endpoint,
                             ProtobufCBinaryData nonce)
{
    struct proof proof;
    Wire__Proof prove = WIRE__PROOF__INIT;
    prove.mac = (ProtobufCBinaryData){PROOF_BYTES, proof.mac};
    Wire__Request request = REQUEST_OF(PROVE, prove, &prove);
    if (nonce.len != NONCE_BYTES)
        endpoint_hang_up(session, endpoint, "its challenge makes no sense");
    else if (!proof_make(&proof, session->secret, CLIENT_HEADING, binary_slice(nonce)) ||
             !endpoint_send(session, endpoint, &request))
        endpoint_hang_up(session, endpoint, "out of memory");
}

void endpoint_greeted(struct client_session *session, struct endpoint *endpoint,
                      const Wire__Response *response)
{
    if (response->result_case == WIRE__RESPONSE__RESULT_CHALLENGE && *session->key_id) {
        answer_challenge(session, endpoint, response->challenge->nonce);
        return;
    }
    if (response->status != WIRE__STATUS__OK ||
        response->result_case != WIRE__RESPONSE__RESULT_WELCOME) {
        endpoint_hang_up(session, endpoint,
                         *response->error ? response->error : "it is not a shardq node");
        if (response->status == WIRE__STATUS__UNSUPPORTED)
            endpoint->refusal = SHARDQ_UNSUPPORTED;
        if (response->status == WIRE__STATUS__DENIED)
            endpoint->refusal = SHARDQ_DENIED;
        return;
    }
    endpoint->state = ENDPOINT_READY;
    endpoint->failures = 0;
    endpoint->refusal = SHARDQ_OK;
    endpoint->problem[0] = '\0';
    SET_TEXT(endpoint->node_id, response->welcome->node_id);
    for (size_t i = 0; i < response->welcome->n_addresses; i++)
        endpoint_at(session, response->welcome->addresses[i]);
}

void endpoint_lost(struct client_session *session, struct endpoint *endpoint, const char *reason)
{
    endpoint->state = ENDPOINT_DOWN;
    endpoint->pinged_at = 0;
    endpoint->refusal = SHARDQ_OK;
    endpoint->redial_at = session->now + retry_pause_ms(endpoint->failures++);
    SET_TEXT(endpoint->problem, reason);
    session->needs_pass = true;
}

void endpoint_hang_up(struct client_session *session, struct endpoint *endpoint, const char *reason)
{
    session->io.close(session->io.context, endpoint->connection);
    endpoint_lost(session, endpoint, reason);
}

/* Dials overlap, so an address that never answers delays the next by only DIAL_STAGGER_MS. */
void endpoints_dial_another(struct client_session *session)
{
    const struct endpoint *last = session->last_dialed;
    if (last && last->state == ENDPOINT_DIALING &&
        !time_reached(session, last->dialed_at + DIAL_STAGGER_MS))
        return;
    struct endpoint *next = NULL;
    size_t healthy = 0;
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        healthy += endpoint_healthy(session, endpoint);
        if (endpoint->state == ENDPOINT_DOWN && time_reached(session, endpoint->redial_at) &&
            (!next || endpoint->dialed_at < next->dialed_at))
            next = endpoint;
    }
    if (!next || healthy >= ENOUGH_CONNECTIONS)
        return;
    session->last_dialed = next;
    endpoint_dial(session, next);
    time_reached(session, session->now + DIAL_STAGGER_MS);
}

/* The timeout doubles each time, so that a link that is merely slow gets its frames through in the
 * end. */
static void hang_up_if_silent(struct client_session *session, struct endpoint *endpoint,
                              uint64_t since)
{
    if (!time_reached(session, since + endpoint->timeout_ms))
        return;
    endpoint->timeout_ms = MIN(2 * endpoint->timeout_ms, LONGEST_TIMEOUT_MS);
    endpoint_hang_up(session, endpoint, "no answer");
}

static void ping(struct client_session *session, struct endpoint *endpoint)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(PING, ping, &empty);
    endpoint->pinged_at = session->now;
    if (!endpoint_send(session, endpoint, &request))
        endpoint_hang_up(session, endpoint, "out of memory");
}

bool endpoints_step(struct client_session *session)
{
    bool stranded = false;
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->state == ENDPOINT_DIALING)
            hang_up_if_silent(session, endpoint, endpoint->dialed_at);
        if (endpoint->outstanding && !endpoint->pinged_at &&
            time_reached(session, endpoint->heard_at + QUIET_MS))
            ping(session, endpoint);
        if (endpoint->pinged_at && time_reached(session, endpoint->pinged_at + QUIET_MS))
            hang_up_if_silent(session, endpoint, endpoint->pinged_at);
        stranded |= endpoint->outstanding && endpoint->state == ENDPOINT_DOWN;
    }
    return stranded;
}

/* A refusal lasts until the redial is due, so that a later call asks again. */
shardq_status endpoints_refusal(const struct client_session *session)
{
    shardq_status refusal = SHARDQ_OK;
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        if (!endpoint->refusal || session->now >= endpoint->redial_at)
            return SHARDQ_OK;
        refusal = endpoint->refusal;
    }
    return refusal;
}

bool endpoints_explain(const struct client_session *session, char *text, size_t size)
{
    if (endpoint_next(session, NULL, NULL))
        return false;
    char tried[ERROR_BYTES - 160] = "";
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        size_t used = strlen(tried);
        if (snprintf(tried + used, sizeof(tried) - used, "%s%s (%s)", used ? ", " : "",
                     endpoint->address, *endpoint->problem ? endpoint->problem : "no answer") < 0)
            break;
    }
    if (endpoints_refusal(session))
        (void)snprintf(text, size, "turned away by %s", tried);
    else
        (void)snprintf(text, size,
                       "cannot reach a server at %s; start one with `shardq serve`, or check the "
                       "address (--server)",
                       tried);
    return true;
}
