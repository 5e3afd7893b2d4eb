/* The SQS gateway in front of a real standalone node, on virtual time. */
#pragma once

#include "base/vector.h"
#include "gateway/sqs/gateway.h"
#include "tests/fuzz/rig.h"

/* It lasts as long as the rig. */
struct sqs_exchange {
    struct http_responder responder;
    uint8_t *request;
    struct gateway_job *watched; /* while it may be hung up on */
    int status;                  /* 0 until the reply */
    char *reply;
};

struct sqs_rig {
    struct fuzz_rig *cluster;
    struct sqs_gateway *gateway;
    VECTOR(struct sqs_exchange *) exchanges;
};

struct sqs_rig *sqs_rig_create(void);
void sqs_rig_destroy(struct sqs_rig *rig);

/* The body is JSON for that action, or with NULL a form. */
struct sqs_exchange *sqs_rig_send(struct sqs_rig *rig, const char *action, struct slice body);
/* Runs until the reply, which must come within a minute. */
void sqs_rig_await(struct sqs_rig *rig, const struct sqs_exchange *exchange);
void sqs_rig_turn(struct sqs_rig *rig, uint64_t most_ms);
void sqs_rig_pass(struct sqs_rig *rig, uint64_t duration_ms);
