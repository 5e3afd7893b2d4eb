/* The SQS gateway and the /v1 API in front of a real standalone node, on virtual time. */
#pragma once

#include "base/vector.h"
#include "gateway/http/gateway.h"
#include "gateway/sqs/gateway.h"
#include "tests/fuzz/rig.h"

/* It lasts as long as the rig. */
struct http_exchange {
    struct http_responder responder;
    uint8_t *request;
    struct gateway_job *watched; /* while it may be hung up on */
    int status;                  /* 0 until the reply */
    char *reply;
};

struct http_rig {
    struct fuzz_rig *cluster;
    struct sqs_gateway *gateway;
    struct api_config api;
    VECTOR(struct http_exchange *) exchanges;
};

struct http_rig *http_rig_create(void);
void http_rig_destroy(struct http_rig *rig);

/* The body is JSON for that action, or with NULL a form. */
struct http_exchange *http_rig_send_sqs(struct http_rig *rig, const char *action,
                                        struct slice body);
/* The request's own body is ignored. */
struct http_exchange *http_rig_send_api(struct http_rig *rig, struct http_request request,
                                        struct slice body);
/* Runs until the reply, which must come within two minutes. */
void http_rig_await(struct http_rig *rig, const struct http_exchange *exchange);
void http_rig_turn(struct http_rig *rig, uint64_t most_ms);
void http_rig_pass(struct http_rig *rig, uint64_t duration_ms);
