#include "server/http.h"

#include "base/memory.h"
#include "cluster/node.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>

enum {
    HEADER_BYTES = 16 << 10,
    BODY_BYTES = 4 << 10,
    TIMEOUT_SECONDS = 10,
};

static void reply(struct evhttp_request *request, int status, const char *text)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", "text/plain; charset=utf-8");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void on_health(struct evhttp_request *request, void *unused)
{
    (void)unused;
    reply(request, HTTP_OK, "ok");
}

static void on_ready(struct evhttp_request *request, void *node)
{
    const char *problem = node_problem(node);
    reply(request, problem ? HTTP_SERVUNAVAIL : HTTP_OK, problem ? problem : "ready");
}

static void on_other(struct evhttp_request *request, void *unused)
{
    (void)unused;
    reply(request, HTTP_NOTFOUND, "not found: this port serves /healthz and /readyz");
}

struct evhttp *http_serve(struct evconnlistener *socket, struct node *node)
{
    struct evhttp *http = memory_must(evhttp_new(evconnlistener_get_base(socket)));
    evhttp_set_max_headers_size(http, HEADER_BYTES);
    evhttp_set_max_body_size(http, BODY_BYTES);
    evhttp_set_timeout(http, TIMEOUT_SECONDS);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_cb(http, "/healthz", on_health, NULL);
    evhttp_set_cb(http, "/readyz", on_ready, node);
    evhttp_set_gencb(http, on_other, NULL);
    memory_must(evhttp_bind_listener(http, socket));
    return http;
}
