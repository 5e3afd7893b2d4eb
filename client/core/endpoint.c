#include "client/core/endpoint.h"

#include "client/core/state.h"
#include "proto/binary.h"

enum {
    FIRST_TIMEOUT_MS = 2000,
    LONGEST_TIMEOUT_MS = 16000,
    LEADING_PING_MS = 500,
    SMALL_BURST_BYTES = 16 << 10,
    DEFERRING_MS = 1000,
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
        (*place)->dial_timeout_ms = (*place)->ping_timeout_ms = FIRST_TIMEOUT_MS;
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
    if (!frame)
        return false;
    endpoint->burst_bytes += frame->size;
    session->io.send(session->io.context, endpoint->connection, frame);
    return true;
}

/* A ping that cannot be sent is as good as lost, and so ends the connection in time. */
static void ping(struct client_session *session, struct endpoint *endpoint, uint64_t counts_from)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(PING, ping, &empty);
    endpoint->pinged_at = counts_from;
    endpoint->ping_leads = endpoint->burst_bytes <= SMALL_BURST_BYTES;
    endpoint_send(session, endpoint, &request);
}

/* A balancer or a firewall may forget an idle connection without a word. The ping that finds this
 * out goes ahead of the request, where it cannot be stuck behind a large one. A node counts as
 * silent only from the time that it has a request to answer. */
bool endpoint_attempt(struct client_session *session, struct endpoint *endpoint,
                      Wire__Request *request)
{
    if (!endpoint->outstanding) {
        endpoint->burst_bytes = 0;
        if (!endpoint->pinged_at && session->now >= endpoint->heard_at + QUIET_MS)
            ping(session, endpoint, session->now + QUIET_MS);
        endpoint->heard_at = session->now;
    }
    bool sent = endpoint_send(session, endpoint, request);
    endpoint->outstanding += sent;
    return sent;
}

/* An address may be a balancer's, or a name for several nodes. If the one node that can be reached
 * goes on saying that it cannot serve, a new connection may lead to one that can. */
void endpoint_answered(struct client_session *session, struct endpoint *endpoint,
                       Wire__Status status)
{
    endpoint->has_answered = true;
    if (status != WIRE__STATUS__MOVED && status != WIRE__STATUS__UNAVAILABLE) {
        endpoint->deferring_at = 0;
    } else if (!endpoint->deferring_at) {
        endpoint->deferring_at = session->now;
    } else if (session->now >= endpoint->deferring_at + DEFERRING_MS && !endpoint->outstanding &&
               endpoint_next(session, endpoint, NULL) == endpoint) {
        endpoint_hang_up(session, endpoint, "it cannot serve");
        endpoint->redialing = true;
    }
}

void endpoint_dial(struct client_session *session, struct endpoint *endpoint)
{
    if (endpoint->state != ENDPOINT_DOWN || !time_reached(session, endpoint->redial_at))
        return;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = PROTOCOL_OLDEST;
    hello.newest_version = PROTOCOL_VERSION;
    hello.key_id = session->key_id;
    hello.follow_members = true;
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
    uint64_t cluster_id = response->welcome->cluster_id;
    if (cluster_id && session->cluster_id && cluster_id != session->cluster_id) {
        endpoint_hang_up(session, endpoint,
                         "it is of another cluster than the one that this client first reached; "
                         "restart the client to use it");
        return;
    }
    session->cluster_id = cluster_id ? cluster_id : session->cluster_id;
    session->welcomed = true;
    endpoint->state = ENDPOINT_READY;
    endpoint->failures = 0;
    endpoint->redialing = false;
    endpoint->dial_timeout_ms = FIRST_TIMEOUT_MS;
    endpoint->handshake_ms = (uint32_t)(session->now - endpoint->dialed_at);
    endpoint->refusal = SHARDQ_OK;
    endpoint->problem[0] = '\0';
    SET_TEXT(endpoint->node_id, response->welcome->node_id);
    endpoints_learn(session, response->welcome);
}

void endpoints_learn(struct client_session *session, const Wire__Welcome *welcome)
{
    for (size_t i = 0; i < welcome->n_addresses; i++)
        endpoint_at(session, welcome->addresses[i]);
}

void endpoint_lost(struct client_session *session, struct endpoint *endpoint, const char *reason)
{
    endpoint->state = ENDPOINT_DOWN;
    endpoint->pinged_at = endpoint->deferring_at = 0;
    endpoint->has_answered = endpoint->redialing = false;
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
                              uint64_t since, uint32_t *timeout_ms)
{
    if (!time_reached(session, since + *timeout_ms))
        return;
    *timeout_ms = MIN(2 * *timeout_ms, LONGEST_TIMEOUT_MS);
    endpoint_hang_up(session, endpoint, "no answer");
}

/* A ping with nothing in its way takes a round trip, which the handshake has measured. A connection
 * that has yet to answer gets the long timeout, so a node that is always slow is still waited for.
 */
static void watch_ping(struct client_session *session, struct endpoint *endpoint)
{
    uint32_t short_ms = LEADING_PING_MS + 2 * endpoint->handshake_ms;
    bool prompt = endpoint->ping_leads && endpoint->has_answered;
    hang_up_if_silent(session, endpoint, endpoint->pinged_at,
                      prompt ? &short_ms : &endpoint->ping_timeout_ms);
}

bool endpoints_step(struct client_session *session)
{
    bool stranded = false;
    for (struct endpoint *endpoint = session->endpoints; endpoint; endpoint = endpoint->next) {
        if (endpoint->state == ENDPOINT_DIALING)
            hang_up_if_silent(session, endpoint, endpoint->dialed_at, &endpoint->dial_timeout_ms);
        if (endpoint->outstanding && !endpoint->pinged_at &&
            time_reached(session, endpoint->heard_at + QUIET_MS))
            ping(session, endpoint, session->now);
        if (endpoint->pinged_at && time_reached(session, endpoint->pinged_at + QUIET_MS))
            watch_ping(session, endpoint);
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
        if (endpoint->redialing)
            return false;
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
