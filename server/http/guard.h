/* Applies server/net/limits.h to the HTTP port. It bounds what evhttp does not: the number of
 * connections, the memory of all requests and replies together, and how slowly either may move.
 *
 * The guard owns each connection's close callback and each request's completion callback. It never
 * closes a connection whose request a handler holds. */
#pragma once

#include "server/net/limits.h"

#include <event2/http.h>

struct http_guard;

/* `serve` gets the requests that http_guard_submit() lets through. */
struct http_guard *http_guard_create(struct event_base *base, const struct listener_limits *limits,
                                     void (*serve)(struct evhttp_request *request, void *context),
                                     void *context);
/* Call it after evhttp_free(). */
void http_guard_destroy(struct http_guard *guard);

/* Call it with the bufferevent that evhttp is about to be given for a new connection. */
void http_guard_watch(struct http_guard *guard, struct bufferevent *stream);

/* Call it with each request that has arrived. That is served now or, unless it is `urgent`, once
 * there is room for replies. False if handlers hold too many: the caller must then reply. */
bool http_guard_submit(struct http_guard *guard, struct evhttp_request *request, bool urgent);

/* Counts memory that a handler holds as part of its request's, until the reply has been sent. */
void http_guard_charge(struct http_guard *guard, struct evhttp_request *request, size_t bytes);

/* How far the unsent replies are above their limit. Requests that handlers hold may add to that. */
size_t http_guard_excess_bytes(const struct http_guard *guard);
