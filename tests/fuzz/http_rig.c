#include "tests/fuzz/http_rig.h"

#include "base/invariant.h"

enum {
    TURN_MS = 50,
    REPLY_MS = 120 * 1000,
};

static struct slice leave_alone(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

static void watch(struct http_responder *responder, struct gateway_job *job)
{
    ((struct http_exchange *)responder)->watched = job;
}

static void charge(struct http_responder *responder, size_t bytes)
{
    (void)responder, (void)bytes;
}

static void take_reply(struct http_responder *responder, const struct http_response *reply)
{
    struct http_exchange *exchange = (struct http_exchange *)responder;
    if (!reply)
        return;
    INVARIANT(!exchange->status && !memchr(reply->body.data, '\0', reply->body.size));
    exchange->watched = NULL;
    exchange->status = reply->status;
    exchange->reply = memory_must(strndup((const char *)reply->body.data, reply->body.size));
}

struct http_rig *http_rig_create(void)
{
    struct http_rig *rig = NEW(struct http_rig);
    rig->cluster = rig_create(1, (struct tap){.pass = leave_alone});
    struct sqs_config config = {.account = "000000000000", .store_unsupported = true, .seed = 1};
    rig->gateway = sqs_gateway_create(rig_gateway(rig->cluster), config);
    rig->api = (struct api_config){rig_gateway(rig->cluster), "node", "own.test"};
    return rig;
}

void http_rig_destroy(struct http_rig *rig)
{
    rig_destroy(rig->cluster);
    sqs_gateway_destroy(rig->gateway);
    VECTOR_EACH (exchange, &rig->exchanges) {
        free((*exchange)->request);
        free((*exchange)->reply);
        free(*exchange);
    }
    VECTOR_FREE(&rig->exchanges);
    free(rig);
}

static struct http_exchange *begin_exchange(struct http_rig *rig, struct slice body)
{
    struct http_exchange *exchange = NEW(struct http_exchange);
    exchange->responder = (struct http_responder){watch, charge, take_reply};
    exchange->request = memory_copy(body.data, body.size);
    VECTOR_PUSH(&rig->exchanges, exchange);
    return exchange;
}

struct http_exchange *http_rig_send_api(struct http_rig *rig, struct http_request request,
                                        struct slice body)
{
    struct http_exchange *exchange = begin_exchange(rig, body);
    request.body = exchange->request;
    request.body_size = body.size;
    api_serve(&rig->api, rig_now(rig->cluster), &request, &exchange->responder);
    return exchange;
}

struct http_exchange *http_rig_send_sqs(struct http_rig *rig, const char *action, struct slice body)
{
    struct http_exchange *exchange = begin_exchange(rig, body);
    struct http_header headers[] = {{"Host", "here"}, {"X-Amz-Target", action}};
    struct http_request request = {.method = "POST",
                                   .path = "/",
                                   .query = "",
                                   .headers = headers,
                                   .header_count = action ? 2 : 1,
                                   .body = exchange->request,
                                   .body_size = body.size};
    sqs_gateway_serve(rig->gateway, rig_now(rig->cluster), &request, &exchange->responder);
    return exchange;
}

void http_rig_turn(struct http_rig *rig, uint64_t most_ms)
{
    rig_turn(rig->cluster, most_ms);
}

void http_rig_await(struct http_rig *rig, const struct http_exchange *exchange)
{
    for (uint64_t until_ms = rig_now(rig->cluster).steady_ms + REPLY_MS; !exchange->status;) {
        INVARIANT(rig_now(rig->cluster).steady_ms < until_ms);
        http_rig_turn(rig, TURN_MS);
    }
}

void http_rig_pass(struct http_rig *rig, uint64_t duration_ms)
{
    uint64_t until_ms = rig_now(rig->cluster).steady_ms + duration_ms;
    while (rig_now(rig->cluster).steady_ms < until_ms)
        http_rig_turn(rig, TURN_MS);
}
