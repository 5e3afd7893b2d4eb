/* The HTTP port: a table of routes that other files plug into, and the limits on a request.
 *
 * /healthz says that the event loop turns, /readyz that the node can serve, and /startupz that it
 * has caught up too. SQS has "/" and the paths that begin with an account's digits, so any path
 * that begins with a letter is free. */
#pragma once

#include "base/bytes.h"
#include "gateway/core/http.h"
#include "server/http/guard.h"

#include <event2/http.h>

struct evconnlistener;
struct http;
struct node;
struct tls;

/* libevent has no names for these. */
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403

#define HTTP_OVERLOADED                                                                 \
    "the node has too many HTTP requests in progress; use fewer at once, or raise its " \
    "--max-memory"

enum http_methods {
    HTTP_READS = EVHTTP_REQ_GET | EVHTTP_REQ_HEAD,
    HTTP_POSTS = EVHTTP_REQ_POST,
    HTTP_ALL = HTTP_READS | HTTP_POSTS | EVHTTP_REQ_PUT | EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE |
               EVHTTP_REQ_OPTIONS,
};

/* A handler replies, now or later. Until then the request is valid, even after a hang-up. */
typedef void http_handler(struct evhttp_request *request, void *context);

/* Takes `socket`. Unless `tls` is NULL, the port serves only HTTPS, and `tls` must outlive it. */
struct http *http_create(struct evconnlistener *socket, const struct tls *tls,
                         const struct listener_limits *limits, struct node *node);
/* Frees the requests that have no reply yet, so destroy whatever holds one first. */
void http_destroy(struct http *http);

/* `path` must outlive the port. If it ends in '/' it also stands for all that begin with it. The
 * longest that matches is taken. `methods` is a set of enum http_methods; others get a 405. */
void http_route(struct http *http, const char *path, unsigned methods, http_handler *handler,
                void *context);

/* Has `handler` reply, in place of a line of text, to the requests for the route added last that
 * the port has no room for. The cause is HTTP_OVERLOADED. */
void http_route_overload(struct http *http, http_handler *handler);

/* As http_guard_charge(). */
void http_charge(struct http *http, struct evhttp_request *request, size_t bytes);
/* How far the unsent replies are above their limit. */
size_t http_excess_bytes(const struct http *http);

/* Writes the client's IP address, which is empty if the connection has gone. */
void http_client_address(struct evhttp_request *request, char address[CLIENT_ADDRESS_BYTES]);

/* The result points into `request`. The caller frees its `headers`. */
struct http_request http_read_request(const struct http *http, struct evhttp_request *request);

/* These end the request. Headers that the handler has added are kept. */
void http_reply(struct evhttp_request *request, int status, const char *content_type,
                struct slice body);
void http_reply_text(struct evhttp_request *request, int status, const char *line);
