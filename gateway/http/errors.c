#include "gateway/http/errors.h"

#include "json/writer.h"

static const struct error_kind {
    int status;
    const char *code;
    const char *remedy;
} kinds[] = {
    [API_INVALID] = {400, "invalid", "Correct the request. /v1/openapi.json describes it."},
    [API_UNAUTHENTICATED] = {401, "unauthenticated",
                             "Send an access key by HTTP Basic, as with curl -u ID:SECRET."},
    [API_DENIED] = {403, "denied", "Use another access key, or ask the cluster's operator."},
    [API_CROSS_SITE] = {403, "cross_site",
                        "Send the request from a program, or from the node's own dashboard."},
    [API_NO_ROUTE] = {404, "no_route", "/v1/openapi.json lists the routes."},
    [API_NO_QUEUE] = {404, "no_queue", "Create it with PUT /v1/queues/QUEUE, or enqueue to it."},
    [API_NO_GROUP] = {404, "no_group", "Create it with PUT /v1/queues/QUEUE/groups/GROUP."},
    [API_NO_MESSAGE] = {404, "no_message",
                        "Check the seq_id and the partition. A consumed message stays only for the "
                        "queue's retain."},
    [API_WRONG_METHOD] = {405, "wrong_method", "Use a method that the Allow header names."},
    [API_EXISTS] = {409, "exists", "Use PATCH to change the queue, or choose another name."},
    [API_UNSUPPORTED] = {409, "unsupported",
                         "Nothing was done. Try again once the operator has finished the upgrade."},
    [API_TOO_LARGE] = {413, "too_large", "Send less in one request, or in one message."},
    [API_DAMAGED] = {500, "damaged",
                     "Bring back a node that has an intact copy, or skip what is damaged."},
    [API_UNAVAILABLE] = {503, "unavailable", "Nothing was done. Try again, on any node."},
    [API_OUTCOME_UNKNOWN] = {504, "outcome_unknown",
                             "It may have been done, wholly or in part. If it had an "
                             "Idempotency-Key, repeat it. Otherwise look at the queue first."},
    [API_FULL] = {507, "full", "Nothing was stored. Try again once there is room."},
};

enum api_error_code api_error_of_status(shardq_status status)
{
    switch (status) {
    case SHARDQ_OK:
        return API_OK;
    case SHARDQ_OUTCOME_UNKNOWN:
        return API_OUTCOME_UNKNOWN;
    case SHARDQ_INVALID:
    case SHARDQ_STALE:
        return API_INVALID;
    case SHARDQ_TOO_LARGE:
        return API_TOO_LARGE;
    case SHARDQ_NO_QUEUE:
        return API_NO_QUEUE;
    case SHARDQ_NO_GROUP:
        return API_NO_GROUP;
    case SHARDQ_EXISTS:
        return API_EXISTS;
    case SHARDQ_FULL:
        return API_FULL;
    case SHARDQ_DAMAGED:
        return API_DAMAGED;
    case SHARDQ_UNSUPPORTED:
        return API_UNSUPPORTED;
    case SHARDQ_DENIED:
        return API_DENIED;
    default:
        return API_UNAVAILABLE;
    }
}

/* Its name is NULL if the error needs none. */
static struct http_header header_of(struct api_error error)
{
    if (error.code == API_UNAUTHENTICATED)
        return (struct http_header){"WWW-Authenticate", LOGIN_CHALLENGE};
    if (error.code == API_WRONG_METHOD)
        return (struct http_header){"Allow", error.allowed_methods};
    return (struct http_header){error.code == API_UNAVAILABLE ? "Retry-After" : NULL, "1"};
}

void api_error_respond(struct api_error error, struct http_responder *responder)
{
    const struct error_kind *kind = &kinds[error.code];
    struct buffer out = {0};
    json_open(&out, NULL, '{');
    json_open(&out, "error", '{');
    json_put_string(&out, "code", kind->code);
    json_put_string(&out, "message", error.message);
    json_put_string(&out, "remedy", kind->remedy);
    buffer_append(&out, "}}\n", 3);
    struct http_header header = header_of(error);
    responder->respond(responder, &(struct http_response){kind->status, "application/json", &header,
                                                          header.name != NULL, buffer_slice(&out)});
    buffer_free(&out);
}
