/* The Amazon SQS API, as a client of the native protocol: HTTP requests go in, native calls come
 * out, and their results go in and come out as HTTP replies. It keeps nothing that must last, does
 * no I/O and reads no clock. docs/sqs.md says how one API maps to the other. */
#ifndef SHARDQ_GATEWAY_SQS_GATEWAY_H
#define SHARDQ_GATEWAY_SQS_GATEWAY_H

#include "client/core/session.h"

struct sqs_gateway;
struct sqs_job;

struct sqs_header {
    const char *name;
    const char *value;
};

struct sqs_request {
    const char *method;
    const char *path;  /* as it was sent, as is `query` */
    const char *query; /* empty if there is none */
    const struct sqs_header *headers;
    size_t header_count;
    uint8_t *body; /* it is written to, and must last until the reply; the rest is only borrowed */
    size_t body_size;
    bool over_tls;
    bool must_be_signed;
    void *tag;
};

/* Only borrowed. */
struct sqs_reply {
    int status;
    const char *content_type;
    const struct sqs_header *headers;
    size_t header_count;
    struct slice body;
};

struct sqs_host {
    void *context;
    /* An access key's secret, or nothing if there is no such key. */
    struct slice (*secret_of)(void *context, struct slice key_id);

    /* A client session with that key's rights, or for NULL with none. The host closes it, before it
     * destroys the gateway, and gives each call that finishes to sqs_gateway_finished(). */
    void *(*open_client)(void *context, const char *key_id);
    /* As client_call_start(), but never NULL, and client_call_cut_short(). */
    struct client_call *(*call)(void *client, const struct client_request *request);
    void (*cut_short)(void *client, struct client_call *call);

    /* The request may now wait for long. Until its reply, report a hang-up. */
    void (*watch)(void *tag, struct sqs_job *job);
    /* Each request gets one, perhaps from within sqs_gateway_serve(). */
    void (*reply)(void *tag, const struct sqs_reply *reply);
};

/* `account` is 12 digits, and is borrowed for good. */
struct sqs_gateway *sqs_gateway_create(const struct sqs_host *host, const char *account,
                                       uint64_t seed);
/* Requests in progress get no reply. */
void sqs_gateway_destroy(struct sqs_gateway *gateway);

void sqs_gateway_serve(struct sqs_gateway *gateway, struct instant now,
                       const struct sqs_request *request);
void sqs_gateway_finished(struct sqs_gateway *gateway, struct instant now,
                          struct client_call *call);

/* For a node that is about to stop: long polls end now, other requests in progress go on, and new
 * ones are refused as not carried out. */
void sqs_gateway_wind_down(struct sqs_gateway *gateway);

/* Ends a long poll, which is then given no message. */
void sqs_job_hung_up(struct sqs_job *job);

/* The value of the first header with that name in any letter case, or nothing. */
struct slice sqs_request_header(const struct sqs_request *request, const char *name);

#endif
