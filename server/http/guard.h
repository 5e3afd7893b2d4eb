/* What evhttp does not bound: the number of connections, the memory of all requests and replies
 * together, and how slowly either may move.
 *
 * The guard owns each connection's close callback and each request's completion callback. It never
 * closes a connection whose request a handler holds. */
#ifndef SHARDQ_SERVER_HTTP_GUARD_H
#define SHARDQ_SERVER_HTTP_GUARD_H

#include <event2/http.h>
#include <stdbool.h>

struct http_guard;

struct http_limits {
    size_t connections;   /* one more closes the quietest */
    size_t request_bytes; /* from their first byte to their reply; large ones wait for room */
    size_t reply_bytes;   /* unsent; above it, requests wait and slow readers are closed */
    uint64_t patience_ms; /* for more of a request, and for more of a reply to be read */
};

/* `serve` gets the requests that http_guard_submit() lets through. */
struct http_guard *http_guard_create(struct event_base *base, const struct http_limits *limits,
                                     void (*serve)(struct evhttp_request *request, void *context),
                                     void *context);
/* After evhttp_free(). */
void http_guard_destroy(struct http_guard *guard);

/* With the bufferevent that evhttp is about to be given for a new connection. */
void http_guard_watch(struct http_guard *guard, struct bufferevent *stream);

/* With each request that has arrived. It is served now or, unless it is `urgent`, once there is
 * room for replies. False if handlers hold too many already: the caller must then reply. */
bool http_guard_submit(struct http_guard *guard, struct evhttp_request *request, bool urgent);

/* How far the unsent replies are above their limit. Requests that handlers hold may add to that. */
size_t http_guard_excess_bytes(const struct http_guard *guard);

#endif
