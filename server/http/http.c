#include "server/http/http.h"

#include "base/vector.h"
#include "cluster/node.h"
#include "security/tls/tls.h"
#include "server/net/address.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    HEADER_BYTES = 16 << 10,
    /* This fits the largest native batch in base64, with the JSON around it. */
    MOST_BODY_BYTES = 24 << 20,
};

struct route {
    const char *path;
    unsigned methods;
    http_handler *handler;
    void *context;
    http_handler *overloaded; /* may be NULL */
};

struct http {
    struct evhttp *server;
    struct http_guard *guard;
    const struct tls *tls;
    VECTOR(struct route) routes;
};

void http_reply(struct evhttp_request *request, int status, const char *content_type,
                struct slice body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD && body.size)
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_reply_text(struct evhttp_request *request, int status, const char *line)
{
    struct buffer body = {0};
    buffer_append(&body, line, strlen(line));
    buffer_append(&body, "\n", 1);
    http_reply(request, status, "text/plain; charset=utf-8", buffer_slice(&body));
    buffer_free(&body);
}

void http_client_address(struct evhttp_request *request, char address[CLIENT_ADDRESS_BYTES])
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    char *host = "";
    if (connection)
        evhttp_connection_get_peer(connection, &host, &(ev_uint16_t){0});
    snprintf(address, CLIENT_ADDRESS_BYTES, "%s", host);
}

static const char *method_name(enum evhttp_cmd_type method)
{
    switch (method) {
    case EVHTTP_REQ_GET:
        return "GET";
    case EVHTTP_REQ_HEAD:
        return "HEAD";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_PUT:
        return "PUT";
    case EVHTTP_REQ_PATCH:
        return "PATCH";
    case EVHTTP_REQ_DELETE:
        return "DELETE";
    default:
        return "OPTIONS";
    }
}

struct http_request http_read_request(const struct http *http, struct evhttp_request *request)
{
    VECTOR(struct http_header) headers = {0};
    const struct evkeyval *header = evhttp_request_get_input_headers(request)->tqh_first;
    for (; header; header = header->next.tqe_next)
        VECTOR_PUSH(&headers, (struct http_header){header->key, header->value});
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);
    const char *query = evhttp_uri_get_query(uri);
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    const struct sockaddr *peer = connection ? evhttp_connection_get_addr(connection) : NULL;
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    struct http_request parsed = {.method = method_name(evhttp_request_get_command(request)),
                                  .path = path && *path ? path : "/",
                                  .query = query ? query : "",
                                  .headers = headers.items,
                                  .header_count = headers.count,
                                  .body_size = evbuffer_get_length(body),
                                  .over_tls = http->tls != NULL,
                                  .from_loopback = peer && address_is_loopback(peer)};
    parsed.body = parsed.body_size ? memory_must(evbuffer_pullup(body, -1)) : NULL;
    http_client_address(request, parsed.address);
    return parsed;
}

static void on_health(struct evhttp_request *request, void *unused)
{
    (void)unused;
    http_reply_text(request, HTTP_OK, "ok");
}

static void on_ready(struct evhttp_request *request, void *node)
{
    const char *problem = node_problem(node);
    http_reply_text(request, problem ? HTTP_SERVUNAVAIL : HTTP_OK, problem ? problem : "ready");
}

static void on_startup(struct evhttp_request *request, void *node)
{
    const char *problem = node_startup_problem(node);
    http_reply_text(request, problem ? HTTP_SERVUNAVAIL : HTTP_OK, problem ? problem : "caught up");
}

static const struct route *find_route(const struct http *http, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (!path || !*path)
        path = "/";
    const struct route *found = NULL;
    VECTOR_EACH (route, &http->routes) {
        size_t size = strlen(route->path);
        if (strncmp(path, route->path, size) == 0 && (!path[size] || path[size - 1] == '/') &&
            (!found || size > strlen(found->path)))
            found = route;
    }
    return found;
}

static void serve(struct evhttp_request *request, void *http)
{
    const struct route *route = find_route(http, request);
    if (!route) {
        http_reply_text(request, HTTP_NOTFOUND, "not found");
    } else if (route->methods & evhttp_request_get_command(request)) {
        route->handler(request, route->context);
    } else {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Allow",
                          route->methods & HTTP_READS ? "GET, HEAD" : "POST");
        http_reply_text(request, HTTP_BADMETHOD, "this path does not take that method");
    }
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http *http = context;
    const struct route *route = find_route(http, request);
    bool probe = route && (route->handler == on_health || route->handler == on_ready ||
                           route->handler == on_startup);
    if (http_guard_submit(http->guard, request, probe))
        return;
    if (route && route->overloaded) {
        route->overloaded(request, route->context);
        return;
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Retry-After", "1");
    http_reply_text(request, HTTP_SERVUNAVAIL, HTTP_OVERLOADED);
}

/* This must never return NULL, or evhttp would serve the connection unguarded and in plaintext. */
static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
    struct http *http = context;
    struct bufferevent *stream = memory_must(
        http->tls
            ? bufferevent_openssl_socket_new(base, -1, memory_must(tls_begin(http->tls, NULL)),
                                             BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
            : bufferevent_socket_new(base, -1, 0));
    if (http->tls)
        bufferevent_openssl_set_allow_dirty_shutdown(stream, 1);
    http_guard_watch(http->guard, stream);
    return stream;
}

void http_route(struct http *http, const char *path, unsigned methods, http_handler *handler,
                void *context)
{
    VECTOR_PUSH(&http->routes, (struct route){path, methods, handler, context, NULL});
}

void http_route_overload(struct http *http, http_handler *handler)
{
    VECTOR_LAST(&http->routes).overloaded = handler;
}

void http_charge(struct http *http, struct evhttp_request *request, size_t bytes)
{
    http_guard_charge(http->guard, request, bytes);
}

struct http *http_create(struct evconnlistener *socket, const struct tls *tls,
                         const struct listener_limits *limits, struct node *node)
{
    struct http *http = NEW(struct http);
    http->tls = tls;
    http->server = memory_must(evhttp_new(evconnlistener_get_base(socket)));
    http->guard = http_guard_create(evconnlistener_get_base(socket), limits, serve, http);
    evhttp_set_max_headers_size(http->server, HEADER_BYTES);
    /* One request at a time may go past the limit on all, so it must stay in proportion to that. */
    evhttp_set_max_body_size(http->server,
                             (ev_ssize_t)MIN(limits->input_bytes / 2 * 3, MOST_BODY_BYTES));
    evhttp_set_timeout(http->server, (int)(limits->idle_timeout_ms / 1000));
    evhttp_set_allowed_methods(http->server, HTTP_ALL);
    evhttp_set_bevcb(http->server, on_accepted, http);
    evhttp_set_gencb(http->server, on_request, http);
    /* Accepted sockets inherit TCP_NODELAY. Without it, a long reply's end waits for an ACK. */
    setsockopt(evconnlistener_get_fd(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    memory_must(evhttp_bind_listener(http->server, socket));
    http_route(http, "/healthz", HTTP_READS, on_health, NULL);
    http_route(http, "/readyz", HTTP_READS, on_ready, node);
    http_route(http, "/startupz", HTTP_READS, on_startup, node);
    return http;
}

size_t http_excess_bytes(const struct http *http)
{
    return http_guard_excess_bytes(http->guard);
}

void http_destroy(struct http *http)
{
    evhttp_free(http->server);
    http_guard_destroy(http->guard);
    VECTOR_FREE(&http->routes);
    free(http);
}
