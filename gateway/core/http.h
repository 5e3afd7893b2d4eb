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
    /* Must be called exactly once, and copies the response. NULL ends the request without one. */
    void (*respond)(struct http_responder *responder, const struct http_response *response);
};

/* The value of the first header with that name in any letter case. It is empty if there is none. */
static inline struct slice http_request_header(const struct http_request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++)
        if (strcasecmp(request->headers[i].name, name) == 0)
            return slice_of_text(request->headers[i].value);
    return (struct slice){0};
}
