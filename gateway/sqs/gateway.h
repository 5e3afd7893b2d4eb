/* The Amazon SQS API, as a protocol on the gateway's core: it turns HTTP requests into native
 * calls, and their results into HTTP responses. It holds no durable state, does no I/O and reads no
 * clock. docs/sqs.md says how one API maps to the other, and job.h how this folder is laid out. */
#pragma once

#include "gateway/core/http.h"

struct sqs_gateway;

struct sqs_config {
    const char *account;    /* 12 digits, which must outlive the gateway */
    bool store_unsupported; /* see queues/unsupported.c */
    /* Tells the operator what a client has been warned of. It may be NULL. */
    void (*warn)(const char *warning);
    uint64_t seed;
};

struct sqs_gateway *sqs_gateway_create(struct gateway *core, struct sqs_config config);
/* Destroy the core first, which abandons the requests in progress. */
void sqs_gateway_destroy(struct sqs_gateway *gateway);

/* Begins a request. The response may come before this returns. */
void sqs_gateway_serve(struct sqs_gateway *gateway, struct instant now,
                       const struct http_request *request, struct http_responder *responder);
