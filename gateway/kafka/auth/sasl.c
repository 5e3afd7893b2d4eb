/* SaslHandshake and SaslAuthenticate: logging in with an access key. A connection has one try, and
 * any error closes it.
 *
 * Nothing that a client sends here is sent back. Its user name is logged only if that is a key's
 * id, since any other may be a misplaced secret. */
#include "gateway/core/audit.h"
#include "gateway/kafka/apis.h"
#include "gateway/kafka/auth/scram.h"

#include <openssl/crypto.h>

struct mechanism {
    const char *name;
    const EVP_MD *(*hash)(void); /* NULL for PLAIN, which reveals the secret and so needs TLS */
};

static const struct mechanism mechanisms[] = {
    {"SCRAM-SHA-512", EVP_sha512},
    {"SCRAM-SHA-256", EVP_sha256},
    {"PLAIN", NULL},
};

struct login {
    const struct mechanism *mechanism; /* from the handshake until the login has ended */
    struct scram_exchange scram;
};

static void end_login(void *state)
{
    struct login *login = state;
    buffer_free(&login->scram.transcript);
    *login = (struct login){0};
}

static const struct kafka_extension logins = {sizeof(struct login), end_login};

struct response {
    int16_t error;
    KAFKA_ARRAY(struct slice) mechanisms;
    struct slice message, token;
    int64_t lifetime_ms; /* always 0: rights are checked at every request, so a login never ends */
};

static void refuse_as(struct kafka_job *job, struct audit_report report, enum kafka_error error,
                      const char *message)
{
    struct response *response = job->response;
    response->error = error;
    response->message = slice_of_text(message);
    job->closes = true;
    job_audit(&job->core, report);
}

/* The client is set up wrongly. Not every reply has room to say how, so the log does. */
static void refuse(struct kafka_job *job, enum kafka_error error, const char *message)
{
    refuse_as(job, (struct audit_report){.act = "login", .denial = WIRE__DENIAL__BAD_CREDENTIALS},
              error, message);
    kafka_warn(job->gateway, "refused a login from %s: %s", job->connection->host, message);
}

/* ---- SaslHandshake */

struct handshake {
    struct slice mechanism;
};
LAYOUT(handshake, FIELD(handshake, mechanism));
LAYOUT_AS(offer, response, FIELD(response, error), ARRAY(response, mechanisms));

/* Version 0 is followed by tokens without a header, and is refused. It is listed all the same,
 * because librdkafka does not use version 1 otherwise. */
static void shake_hands(struct kafka_job *job)
{
    const struct handshake *request = job->request;
    struct response *response = job->response;
    if (!gateway_keys(job->core.gateway)) {
        refuse(job, KAFKA_ILLEGAL_SASL_STATE,
               "this node has no --auth-file; use a security.protocol without SASL");
        return;
    }
    const struct mechanism *chosen = NULL;
    response->mechanisms.items = kafka_allocate(job, COUNT_OF(mechanisms), sizeof(struct slice));
    for (const struct mechanism *each = mechanisms; each < mechanisms + COUNT_OF(mechanisms);
         each++) {
        if (!each->hash && !job->gateway->config.tls)
            continue;
        response->mechanisms.items[response->mechanisms.count++] = slice_of_text(each->name);
        if (slice_equal(slice_of_text(each->name), request->mechanism))
            chosen = each;
    }
    struct login *login = kafka_connection_state(job->connection, &logins);
    if (job->version == 0)
        refuse(job, KAFKA_UNSUPPORTED_VERSION, "have the client use version 1 of SaslHandshake");
    else if (login->mechanism || *job->connection->key_id)
        refuse(job, KAFKA_ILLEGAL_SASL_STATE, "a connection may log in only once");
    else if (!chosen)
        refuse(job, KAFKA_UNSUPPORTED_SASL_MECHANISM,
               "the mechanism must be SCRAM-SHA-256 or SCRAM-SHA-512, or over TLS PLAIN");
    else
        *login = (struct login){chosen, {.hash = chosen->hash ? chosen->hash() : NULL}};
}

const struct kafka_api kafka_sasl_handshake_api = {
    .name = "SaslHandshake",
    .key = 17,
    .newest = 1,
    .flexible_since = INT16_MAX,
    .request = &handshake_layout,
    .response = &offer_layout,
    .before_login = true,
    .start = shake_hands,
};

/* ---- SaslAuthenticate */

struct attempt {
    struct slice token;
};
LAYOUT(attempt, FIELD(attempt, token, .bytes = true));
LAYOUT_AS(verdict, response, FIELD(response, error), FIELD(response, message, .nullable = true),
          FIELD(response, token, .bytes = true), FIELD(response, lifetime_ms, .since = 1));

/* The token (RFC 4616) is whom to act as, the user and the password, with zero bytes between. */
static const struct access_key *check_plain(const struct access_keys *keys, struct slice token)
{
    const uint8_t *end = token.size ? memchr(token.data, 0, token.size) : NULL;
    if (!end)
        return NULL;
    struct slice acting_as = {token.data, (size_t)(end - token.data)};
    uint8_t text[LIMIT_NAME_BYTES + 1 + SECRET_MOST_BYTES];
    size_t size = token.size - acting_as.size - 1;
    if (size > sizeof(text))
        return NULL;
    uint8_t *colon = memchr(memcpy(text, end + 1, size), 0, size);
    if (colon)
        *colon = ':';
    const struct access_key *key = colon ? access_log_in(keys, (struct slice){text, size}) : NULL;
    OPENSSL_cleanse(text, sizeof(text));
    return key && (!acting_as.size || slice_equal(acting_as, slice_of_text(key->id))) ? key : NULL;
}

static struct slice plain_user(struct slice token)
{
    const uint8_t *before = token.size ? memchr(token.data, 0, token.size) : NULL;
    if (!before)
        return (struct slice){0};
    size_t rest = token.size - (size_t)(before + 1 - token.data);
    return (struct slice){before + 1, strnlen((const char *)before + 1, rest)};
}

struct scram_state {
    bool seeded;
    struct scram_server server;
};

static void free_scram(void *state)
{
    scram_server_free(&((struct scram_state *)state)->server);
}

static struct scram_server *scram_server_of(struct kafka_gateway *gateway)
{
    static const struct kafka_extension extension = {sizeof(struct scram_state), free_scram};
    struct scram_state *state = kafka_gateway_state(gateway, &extension);
    if (!state->seeded)
        gateway->config.io.random(state->server.seed, sizeof(state->server.seed));
    state->seeded = true;
    return &state->server;
}

static void conclude(struct kafka_job *job, struct login *login, struct slice user,
                     const struct access_key *key)
{
    if (key)
        kafka_log_in(job->connection, key);
    else
        refuse_as(job, audit_failed_login(gateway_keys(job->core.gateway), user),
                  KAFKA_SASL_AUTHENTICATION_FAILED,
                  "the user must be the id of an access key, and the password its secret");
    end_login(login);
}

static void authenticate(struct kafka_job *job)
{
    struct slice token = ((const struct attempt *)job->request)->token;
    const struct access_keys *keys = gateway_keys(job->core.gateway);
    struct login *login = kafka_connection_state(job->connection, &logins);
    struct scram_server *server = scram_server_of(job->gateway);
    struct buffer reply = {0};
    if (!login->mechanism) {
        refuse(job, KAFKA_ILLEGAL_SASL_STATE, "a login begins with SaslHandshake");
    } else if (!login->mechanism->hash) {
        conclude(job, login, plain_user(token), check_plain(keys, token));
    } else if (login->scram.transcript.size) {
        struct scram_exchange *scram = &login->scram;
        const struct access_key *key = scram_finish(scram, server, keys, token, &reply);
        conclude(job, login,
                 (struct slice){scram->transcript.data + scram->user_at, scram->user_size}, key);
    } else {
        uint8_t random[SCRAM_RANDOM_BYTES];
        job->gateway->config.io.random(random, sizeof(random));
        if (!scram_begin(&login->scram, server, token, random, &reply))
            refuse(job, KAFKA_SASL_AUTHENTICATION_FAILED,
                   "the first SCRAM message is malformed, binds a channel or acts as another user");
    }
    ((struct response *)job->response)->token = kafka_copy(job, buffer_slice(&reply));
    buffer_free(&reply);
}

const struct kafka_api kafka_sasl_authenticate_api = {
    .name = "SaslAuthenticate",
    .key = 36,
    .newest = 2,
    .flexible_since = 2,
    .request = &attempt_layout,
    .response = &verdict_layout,
    .before_login = true,
    .start = authenticate,
};
