#include "server/http/gateways.h"

#include "gateway/sqs/gateway.h"
#include "server/http/http.h"
#include "server/log.h"
#include "server/monitoring/dashboard.h"
#include "server/state.h"
#include "server/system.h"

#include <ctype.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

enum {
    /* This fits SQS's megabyte of messages with each byte escaped to three, and the names too. */
    SQS_BODY_BYTES = 4 << 20
};

static void log_sqs_warning(const char *warning)
{
    log_event(NODE_WARNING, "SQS: %s", warning);
}

struct sqs_gateway *gateways_create_sqs(struct gateway *core, const struct server_config *config)
{
    if (config->sqs_store_unsupported)
        log_sqs_warning("with --sqs-store-unsupported, a queue's policy and encryption attributes "
                        "are stored and returned, and have no effect");
    struct sqs_config sqs = {.account = config->sqs_account,
                             .store_unsupported = config->sqs_store_unsupported,
                             .warn = log_sqs_warning,
                             .seed = system_random()};
    return sqs_gateway_create(core, sqs);
}

/* A request that a gateway has yet to respond to. */
struct pending_request {
    struct http_responder responder;
    const struct server *server;
    struct evhttp_request *request;
    struct gateway_job *job; /* set while `hang_up` watches the socket */
    struct event *hang_up;
};

/* Without TLS, bytes that arrive during a long poll are the next request. With TLS they cannot be
 * told from a close_notify, which is far more likely, so they count as a hang-up. */
static void on_readable(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct pending_request *pending = context;
    ssize_t size = recv(socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        event_add(pending->hang_up, NULL);
    else if (size <= 0 || pending->server->security.tls)
        job_hang_up(pending->job);
}

/* evhttp does not read while a handler has the request, so it would not notice a hang-up. */
static void watch(struct http_responder *responder, struct gateway_job *job)
{
    struct pending_request *pending = (struct pending_request *)responder;
    struct evhttp_connection *connection = evhttp_request_get_connection(pending->request);
    if (!connection) {
        job_hang_up(job);
        return;
    }
    evutil_socket_t socket = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));
    pending->job = job;
    pending->hang_up =
        memory_must(event_new(pending->server->base, socket, EV_READ, on_readable, pending));
    event_add(pending->hang_up, NULL);
}

static void respond(struct http_responder *responder, const struct http_response *response)
{
    struct pending_request *pending = (struct pending_request *)responder;
    if (pending->hang_up)
        event_free(pending->hang_up);
    if (response) {
        struct evkeyvalq *headers = evhttp_request_get_output_headers(pending->request);
        if (pending->server->gateway->draining)
            evhttp_add_header(headers, "Connection", "close");
        for (size_t i = 0; i < response->header_count; i++)
            evhttp_add_header(headers, response->headers[i].name, response->headers[i].value);
        http_reply(pending->request, response->status, response->content_type, response->body);
    }
    free(pending);
}

static void charge(struct http_responder *responder, size_t bytes)
{
    const struct pending_request *pending = (struct pending_request *)responder;
    http_charge(pending->server->http, pending->request, bytes);
}

static struct http_responder *responder_for(const struct server *server,
                                            struct evhttp_request *request)
{
    struct pending_request *pending = NEW(struct pending_request);
    *pending =
        (struct pending_request){{watch, charge, respond}, .server = server, .request = request};
    return &pending->responder;
}

void gateways_serve_sqs(struct evhttp_request *request, void *context)
{
    const struct server *server = context;
    if (evbuffer_get_length(evhttp_request_get_input_buffer(request)) > SQS_BODY_BYTES) {
        http_reply_text(request, HTTP_ENTITYTOOLARGE, "an SQS request may have at most 4 MiB");
        return;
    }
    struct http_request parsed = http_read_request(server->http, request);
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    bool has_action = method == EVHTTP_REQ_POST || (method == EVHTTP_REQ_GET && *parsed.query);
    if (has_action && (!parsed.path[1] || isdigit((unsigned char)parsed.path[1])))
        sqs_gateway_serve(server->sqs, system_now(), &parsed, responder_for(server, request));
    else if (!parsed.path[1] && !*parsed.query)
        dashboard_redirect(request, NULL);
    else
        http_reply_text(request, HTTP_NOTFOUND,
                        "not found; /v1/openapi.json lists the routes of the HTTP API");
    free((void *)parsed.headers);
}

static void serve_api(struct evhttp_request *request, void *context)
{
    const struct server *server = context;
    struct http_request parsed = http_read_request(server->http, request);
    api_serve(&server->api, system_now(), &parsed, responder_for(server, request));
    free((void *)parsed.headers);
}

static void refuse_api(struct evhttp_request *request, void *server)
{
    api_refuse(HTTP_OVERLOADED, responder_for(server, request));
}

void gateways_route_api(struct server *server, const struct server_config *config)
{
    server->api = (struct api_config){.core = server->gateway,
                                      .node_id = server->folder.node_id,
                                      .own_hosts = config->http_hosts ? config->http_hosts : ""};
    http_route(server->http, API_PREFIX, HTTP_ALL, serve_api, server);
    http_route_overload(server->http, refuse_api);
}
