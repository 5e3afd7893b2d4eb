/* HTTP as a protocol's codec sees it, with no trace of the library that carries it. The server
 * fills these structs from its HTTP port, and tests fill them by hand. */
#pragma once

#include "gateway/core/job.h"

#include <strings.h>

struct http_header {
    const char *name;
    const char *value;
};

/* The body lasts until the response, and the codec may overwrite it as it parses. Everything else
 * lasts only for the call that delivers the request. */
struct http_request {
    const char *method;
    const char *path;  /* still percent-encoded, as is `query` */
    const char *query; /* empty if there is none */
    const struct http_header *headers;
    size_t header_count;
    uint8_t *body;
    size_t body_size;
    bool over_tls;
    bool from_loopback;
    char address[CLIENT_ADDRESS_BYTES]; /* the client's, for job_begin() */
};

struct http_response {
    int status;
    const char *content_type;
    const struct http_header *headers;
    size_t header_count;
    struct slice body;
};

/* The way back to the client of one request. */
struct http_responder {
    /* Asks for job_hang_up() if the client goes away before the response. It is for long polls. */
    void (*watch)(struct http_responder *responder, struct gateway_job *job);
    /* Counts memory that the job holds as part of its request's, until the response. */
    void (*charge)(struct http_responder *responder, size_t bytes);
    /* Must be called exactly once, and copies the response. NULL ends the request without one. */
    void (*respond)(struct http_responder *responder, const struct http_response *response);
};

/* The value of the first header with that name in any letter case. If there is none, it is empty
 * and its `data` is NULL. */
static inline struct slice http_request_header(const struct http_request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return slice_of_text(request->headers[i].value);
    return (struct slice){0};
}

static inline bool http_request_only_reads(const struct http_request *request)
{
    return strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
}

/* The value of WWW-Authenticate. One realm lets a browser use its login for the whole port. */
#define LOGIN_CHALLENGE "Basic realm=\"shardq\""

struct http_login {
    const struct access_key
        *key;            /* NULL on a node without keys; it lasts for this turn of the loop */
    const char *refusal; /* NULL, or the cause and the remedy */
    bool challenge;      /* the refusal is for want of a good key */
};

/* Authenticates by HTTP Basic, with an access key's id as the user name and its secret as the
 * password. It reports a refusal to the audit log. */
struct http_login http_log_in(struct gateway *gateway, const struct http_request *request);
