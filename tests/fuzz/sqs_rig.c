#include "tests/fuzz/sqs_rig.h"

#include "base/invariant.h"

enum {
    TURN_MS = 50,
    REPLY_MS = 60 * 1000,
};

static struct slice leave_alone(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

static void watch(struct http_responder *responder, struct gateway_job *job)
{
    ((struct sqs_exchange *)responder)->watched = job;
}

static void take_reply(struct http_responder *responder, const struct http_response *reply)
{
    struct sqs_exchange *exchange = (struct sqs_exchange *)responder;
    if (!reply)
        return;
    INVARIANT(!exchange->status && !memchr(reply->body.data, '\0', reply->body.size));
    exchange->watched = NULL;
    exchange->status = reply->status;
    exchange->reply = memory_must(strndup((const char *)reply->body.data, reply->body.size));
}

struct sqs_rig *sqs_rig_create(void)
{
    struct sqs_rig *rig = NEW(struct sqs_rig);
    rig->cluster = rig_create(1, (struct tap){.pass = leave_alone});
    struct sqs_config config = {.account = "000000000000", .store_unsupported = true, .seed = 1};
    rig->gateway = sqs_gateway_create(rig_gateway(rig->cluster), config);
    return rig;
}

void sqs_rig_destroy(struct sqs_rig *rig)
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

struct sqs_exchange *sqs_rig_send(struct sqs_rig *rig, const char *action, struct slice body)
{
    struct sqs_exchange *exchange = NEW(struct sqs_exchange);
    exchange->responder = (struct http_responder){.watch = watch, .respond = take_reply};
    exchange->request = memory_copy(body.data, body.size);
    VECTOR_PUSH(&rig->exchanges, exchange);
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

void sqs_rig_turn(struct sqs_rig *rig, uint64_t most_ms)
{
    rig_turn(rig->cluster, most_ms);
}

void sqs_rig_await(struct sqs_rig *rig, const struct sqs_exchange *exchange)
{
    for (uint64_t until_ms = rig_now(rig->cluster).steady_ms + REPLY_MS; !exchange->status;) {
        INVARIANT(rig_now(rig->cluster).steady_ms < until_ms);
        sqs_rig_turn(rig, TURN_MS);
    }
}

void sqs_rig_pass(struct sqs_rig *rig, uint64_t duration_ms)
{
    uint64_t until_ms = rig_now(rig->cluster).steady_ms + duration_ms;
    while (rig_now(rig->cluster).steady_ms < until_ms)
        sqs_rig_turn(rig, TURN_MS);
}
