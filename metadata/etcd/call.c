#include "metadata/etcd/call.h"

#include "metadata/etcd/error.h"

enum {
    MAX_ATTEMPTS = 3, /* under way at once */
    DEADLINE_MS = 3000,
    HEDGE_DOUBLES_BELOW_MS = 250,
    LONE_ENDPOINT_HEDGE_MS = 2000,
    PAUSE_MS = 100, /* after every endpoint has failed in turn */
};

struct attempt {
    struct http_exchange exchange;
    size_t endpoint;
    bool logging_in;
};

struct etcd_call {
    struct etcd_gateway *gateway;
    etcd_call_ended *ended;
    void *context;
    struct event *woken, *next_attempt, *deadline;

    const char *path;
    char *body;
    long hedge_ms;
    struct attempt attempts[MAX_ATTEMPTS];
    size_t attempt_count;
    size_t failure_count;
    size_t next_endpoint;
    struct metadata_error failure; /* the most telling so far */
    const char *remedy;
    bool failure_is_etcds;
};

static void stop(struct etcd_call *call)
{
    for (size_t i = 0; i < MAX_ATTEMPTS; i++)
        http_exchange_reset(call->gateway->http, &call->attempts[i].exchange);
    event_del(call->woken);
    event_del(call->next_attempt);
    event_del(call->deadline);
    free(call->body);
    call->body = NULL;
}

static void end(struct etcd_call *call, struct etcd_reply reply)
{
    stop(call);
    call->ended(call->context, &reply);
}

static void post(struct etcd_call *call, struct attempt *attempt)
{
    struct etcd_gateway *gateway = call->gateway;
    attempt->logging_in = gateway->login && !gateway->token && !gateway->auth_is_off;
    struct http_post request = {.origin = gateway->endpoints.items[attempt->endpoint],
                                .path = attempt->logging_in ? "/v3/auth/authenticate" : call->path,
                                .body = attempt->logging_in ? gateway->login : call->body,
                                .token = gateway->token,
                                .wake = call->woken};
    http_exchange_start(gateway->http, &attempt->exchange, &request);
}

/* Returns an idle attempt, or else reuses any but the first. That one is left to finish, in case
 * etcd is only slow. */
static struct attempt *spare_attempt(struct etcd_call *call)
{
    for (size_t i = 0; i < MAX_ATTEMPTS; i++)
        if (!call->attempts[i].exchange.transfer)
            return &call->attempts[i];
    return &call->attempts[1 + call->attempt_count % (MAX_ATTEMPTS - 1)];
}

static void try_next_endpoint(struct etcd_call *call)
{
    struct attempt *attempt = spare_attempt(call);
    attempt->endpoint = call->next_endpoint;
    call->next_endpoint = etcd_gateway_after(call->gateway, call->next_endpoint);
    call->attempt_count++;
    post(call, attempt);
    timer_start_ms(call->next_attempt, call->hedge_ms);
}

static void on_silence(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_call *call = context;
    if (call->hedge_ms < HEDGE_DOUBLES_BELOW_MS)
        call->hedge_ms *= 2;
    try_next_endpoint(call);
}

static void on_deadline(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_call *call = context;
    struct etcd_gateway *gateway = call->gateway;
    struct metadata_error error;
    metadata_fail(
        &error, "etcd is unavailable (%s): %s", call->failure.text,
        call->remedy
            ? call->remedy
            : "check that most of its members are up, and the endpoints and any TLS files");
    gateway->preferred = etcd_gateway_after(gateway, gateway->preferred);
    end(call, (struct etcd_reply){.ending = ETCD_UNREACHABLE, .error = error.text});
}

/* Notes a failure and tries the next member. A reason that a member gives ("no leader") is kept in
 * preference to another member's being unreachable. */
static void move_on(struct etcd_call *call, struct attempt *attempt, const char *reason,
                    const char *remedy)
{
    bool is_etcds = attempt->exchange.status != 0;
    if (is_etcds || !call->failure_is_etcds) {
        metadata_fail(&call->failure, "%s: %s", call->gateway->endpoints.items[attempt->endpoint],
                      reason);
        call->remedy = remedy;
        call->failure_is_etcds = is_etcds;
    }
    http_exchange_reset(call->gateway->http, &attempt->exchange);
    if (++call->failure_count % call->gateway->endpoints.count == 0)
        timer_start_ms(call->next_attempt, PAUSE_MS);
    else
        try_next_endpoint(call);
}

static void end_refused(struct etcd_call *call, const struct attempt *attempt,
                        const struct etcd_error *refusal)
{
    bool full = refusal->kind == ETCD_ERROR_NO_SPACE;
    const char *what = attempt->logging_in ? "the login" : full ? "a write" : "a request";
    struct metadata_error error;
    metadata_fail(&error, "etcd at %s refused %s (%s)%s%s",
                  call->gateway->endpoints.items[attempt->endpoint], what, refusal->quote,
                  refusal->remedy ? ": " : "", refusal->remedy ? refusal->remedy : "");
    end(call, (struct etcd_reply){.ending = full ? ETCD_FULL : ETCD_REFUSED, .error = error.text});
}

static void on_error(struct etcd_call *call, struct attempt *attempt, const json_t *response)
{
    struct etcd_gateway *gateway = call->gateway;
    if (attempt->exchange.overflowed) {
        end(call, (struct etcd_reply){.ending = ETCD_TOO_LARGE,
                                      .error = "etcd's answer is too large to take"});
        return;
    }
    if (attempt->exchange.status == 0) {
        move_on(call, attempt, attempt->exchange.failure, NULL);
        return;
    }
    struct etcd_error error = etcd_error_read(&attempt->exchange, response);
    if (error.kind == ETCD_ERROR_AUTH_IS_OFF && attempt->logging_in) {
        etcd_gateway_set_token(gateway, NULL);
        gateway->auth_is_off = true;
        post(call, attempt);
        return;
    }
    if (error.kind == ETCD_ERROR_NEEDS_LOGIN || error.kind == ETCD_ERROR_REFUSAL)
        etcd_gateway_set_token(gateway, NULL);
    bool all_have_failed = call->failure_count + 1 >= gateway->endpoints.count;
    if (error.kind == ETCD_ERROR_REFUSAL ||
        (error.kind == ETCD_ERROR_NO_SPACE && all_have_failed) ||
        (error.kind == ETCD_ERROR_NEEDS_LOGIN && !gateway->login))
        end_refused(call, attempt, &error);
    else
        move_on(call, attempt, error.quote, error.remedy);
}

static void on_response(struct etcd_call *call, struct attempt *attempt, const json_t *response)
{
    struct etcd_gateway *gateway = call->gateway;
    uint64_t cluster_id = etcd_json_read_number(json_object_get(response, "header"), "cluster_id");
    const char *token = json_string_value(json_object_get(response, "token"));
    if (attempt->exchange.status != 200 || !cluster_id || (attempt->logging_in && !token)) {
        on_error(call, attempt, response);
        return;
    }
    if (gateway->etcd_cluster_id && gateway->etcd_cluster_id != cluster_id) {
        move_on(call, attempt, "it is of another etcd cluster than the one this node began with",
                NULL);
        return;
    }
    gateway->etcd_cluster_id = cluster_id;
    gateway->preferred = attempt->endpoint;
    if (attempt->logging_in) {
        etcd_gateway_set_token(gateway, token);
        post(call, attempt);
    } else {
        end(call, (struct etcd_reply){.ending = ETCD_ANSWERED,
                                      .response = response,
                                      .size = attempt->exchange.reply.size});
    }
}

/* Handling one attempt may end the call and start it again. That resets every attempt, so none is
 * handled twice. */
static void on_woken(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_call *call = context;
    for (struct attempt *attempt = call->attempts; attempt < call->attempts + MAX_ATTEMPTS;
         attempt++) {
        if (!attempt->exchange.ended)
            continue;
        const struct buffer *reply = &attempt->exchange.reply;
        json_t *response = json_loadb((const char *)reply->data, reply->size, 0, NULL);
        on_response(call, attempt, response);
        json_decref(response);
    }
}

void etcd_call_start(struct etcd_call *call, const char *path, json_t *request, long hedge_ms)
{
    struct etcd_gateway *gateway = call->gateway;
    call->path = path;
    call->body = etcd_json_print(request);
    call->hedge_ms = gateway->endpoints.count > 1 ? hedge_ms : LONE_ENDPOINT_HEDGE_MS;
    call->attempt_count = call->failure_count = 0;
    call->next_endpoint = gateway->preferred;
    call->failure_is_etcds = false;
    call->remedy = NULL;
    metadata_fail(&call->failure, "%s: no answer", gateway->endpoints.items[gateway->preferred]);

    /* The loop's cached time may be old, and would shorten the delay. */
    event_base_update_cache_time(gateway->base);
    timer_start_ms(call->deadline, DEADLINE_MS);
    try_next_endpoint(call);
}

struct etcd_call *etcd_call_create(struct etcd_gateway *gateway, etcd_call_ended *ended,
                                   void *context)
{
    struct etcd_call *call = NEW(struct etcd_call);
    call->gateway = gateway;
    call->ended = ended;
    call->context = context;
    call->woken = memory_must(evtimer_new(gateway->base, on_woken, call));
    call->next_attempt = memory_must(evtimer_new(gateway->base, on_silence, call));
    call->deadline = memory_must(evtimer_new(gateway->base, on_deadline, call));
    return call;
}

void etcd_call_destroy(struct etcd_call *call)
{
    stop(call);
    event_free(call->woken);
    event_free(call->next_attempt);
    event_free(call->deadline);
    free(call);
}
