/* The HTTP and JSON API under /v1, as a protocol on gateway/core. openapi.json describes every
 * route, and docs/http.md is its manual.
 *
 *   gateway.c    takes a request through the checks to its route, and sends the answer
 *   routes.c     the table of routes
 *   sites.c      keeps other sites' pages out
 *   job.h        what a route's handler has to work with
 *   fields.h     a request's fields, from its body or its query
 *
 * To add a route, give it a row in routes.c, a handler in handlers.h and an entry in openapi.json.
 */
#pragma once

#include "gateway/core/http.h"

#define API_PREFIX "/v1/"

/* It must outlive the requests that it is used for, and so must its text. */
struct api_config {
    struct gateway *core;
    const char *node_id;
    const char *own_hosts; /* names by which a browser may reach the node, with commas between */
};

/* Responds now or later. */
void api_serve(const struct api_config *config, struct instant now,
               const struct http_request *request, struct http_responder *responder);
/* Responds that the request was not carried out, because the port has no room for it. */
void api_refuse(const char *cause, struct http_responder *responder);
