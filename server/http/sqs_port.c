#include "server/http/sqs_port.h"

#include "gateway/sqs/gateway.h"
#include "security/access/access.h"
#include "server/http/http.h"
#include "server/local.h"
#include "server/monitoring/dashboard.h"
#include "server/running.h"
#include "server/system.h"

#include <ctype.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/keyvalq_struct.h>
#include <utlist.h>

enum {
    /* Many takeovers long, and shorter than the 30 s that the least patient SDK waits to read. */
    PATIENCE_MS = 25000
};

/* A request that has no reply yet. */
struct pending {
    struct pending *prev, *next;
    struct sqs_port *port;
    struct evhttp_request *request;
    struct sqs_job *job; /* while `hang_up` watches for it */
    struct event *hang_up;
};

struct sqs_port {
    struct server *server;
    struct sqs_gateway *gateway;
    struct pending *pending;
    bool winding_down;
    VECTOR(struct local_client *) clients;
    VECTOR(struct sqs_header) headers; /* of the request that is being read */
};

static bool over_tls(const struct sqs_port *port)
{
    return port->server->security.tls != NULL;
}

/* ---- Towards the node */

static struct slice secret_of(void *context, struct slice key_id)
{
    const struct sqs_port *port = context;
    const struct access_key *key = access_find(node_keys(port->server->node), key_id);
    return slice_of_text(key ? key->secret : "");
}

static void on_finished(void *context, struct client_call *call)
{
    const struct sqs_port *port = context;
    sqs_gateway_finished(port->gateway, system_now(), call);
}

static void *open_client(void *context, const char *key_id)
{
    struct sqs_port *port = context;
    struct local_client_config config = {key_id, "SQS", PATIENCE_MS, on_finished, port};
    VECTOR_PUSH(&port->clients, local_client_open(port->server->local, &config));
    return VECTOR_LAST(&port->clients);
}

static struct client_call *start_call(void *client, const struct client_request *request)
{
    return local_client_call(client, request);
}

static void cut_short(void *client, struct client_call *call)
{
    local_client_cut_short(client, call);
}

/* ---- Towards HTTP */

/* Bytes that come meanwhile are the next request, or under TLS far more likely the farewell. */
static void on_readable(evutil_socket_t socket, short what, void *context)
{
    (void)what;
    struct pending *pending = context;
    ssize_t size = recv(socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        event_add(pending->hang_up, NULL);
    else if (size <= 0 || over_tls(pending->port))
        sqs_job_hung_up(pending->job);
}

/* evhttp does not read while a handler has the request, so it would not notice a hang-up. */
static void watch(void *tag, struct sqs_job *job)
{
    struct pending *pending = tag;
    struct evhttp_connection *connection = evhttp_request_get_connection(pending->request);
    if (!connection) {
        sqs_job_hung_up(job);
        return;
    }
    evutil_socket_t socket = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));
    pending->job = job;
    pending->hang_up =
        memory_must(event_new(pending->port->server->base, socket, EV_READ, on_readable, pending));
    event_add(pending->hang_up, NULL);
}

static void pending_free(struct pending *pending)
{
    if (pending->hang_up)
        event_free(pending->hang_up);
    DL_DELETE(pending->port->pending, pending);
    free(pending);
}

static void send_reply(void *tag, const struct sqs_reply *reply)
{
    struct evhttp_request *request = ((struct pending *)tag)->request;
    if (((struct pending *)tag)->port->winding_down)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    pending_free(tag);
    for (size_t i = 0; i < reply->header_count; i++)
        evhttp_add_header(evhttp_request_get_output_headers(request), reply->headers[i].name,
                          reply->headers[i].value);
    http_reply(request, reply->status, reply->content_type, reply->body);
}

static void serve(struct sqs_port *port, struct evhttp_request *request, struct sqs_request *asked)
{
    port->headers.count = 0;
    const struct evkeyval *header = evhttp_request_get_input_headers(request)->tqh_first;
    for (; header; header = header->next.tqe_next)
        VECTOR_PUSH(&port->headers, (struct sqs_header){header->key, header->value});
    struct pending *pending = NEW(struct pending);
    *pending = (struct pending){.port = port, .request = request};
    DL_APPEND(port->pending, pending);

    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    asked->headers = port->headers.items;
    asked->header_count = port->headers.count;
    asked->body_size = evbuffer_get_length(body);
    asked->body = asked->body_size ? memory_must(evbuffer_pullup(body, -1)) : NULL;
    asked->over_tls = over_tls(port);
    asked->must_be_signed = node_keys(port->server->node) != NULL;
    asked->tag = pending;
    sqs_gateway_serve(port->gateway, system_now(), asked);
}

static void on_request(struct evhttp_request *request, void *port)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);
    const char *query = evhttp_uri_get_query(uri);
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    struct sqs_request asked = {.method = method == EVHTTP_REQ_POST ? "POST" : "GET",
                                .path = path && *path ? path : "/",
                                .query = query ? query : ""};
    bool has_action = method == EVHTTP_REQ_POST || (method == EVHTTP_REQ_GET && *asked.query);
    if (has_action && (!asked.path[1] || isdigit((unsigned char)asked.path[1])))
        serve(port, request, &asked);
    else if (!asked.path[1] && !*asked.query)
        dashboard_point_there(request, NULL);
    else
        http_reply_text(request, HTTP_NOTFOUND, "not found");
}

struct sqs_port *sqs_port_create(struct server *server)
{
    struct sqs_port *port = NEW(struct sqs_port);
    struct sqs_host host = {
        .context = port,
        .secret_of = secret_of,
        .open_client = open_client,
        .call = start_call,
        .cut_short = cut_short,
        .watch = watch,
        .reply = send_reply,
    };
    port->server = server;
    port->gateway = sqs_gateway_create(&host, server->settings.config.sqs_account, system_random());
    http_route(server->http, "/", HTTP_READS | HTTP_POSTS, on_request, port);
    return port;
}

void sqs_port_wind_down(struct sqs_port *port)
{
    port->winding_down = true;
    sqs_gateway_wind_down(port->gateway);
}

bool sqs_port_is_idle(const struct sqs_port *port)
{
    return !port->pending;
}

void sqs_port_destroy(struct sqs_port *port)
{
    VECTOR_EACH (client, &port->clients)
        local_client_close(*client);
    sqs_gateway_destroy(port->gateway);
    struct pending *pending, *next;
    DL_FOREACH_SAFE (port->pending, pending, next)
        pending_free(pending);
    VECTOR_FREE(&port->clients);
    VECTOR_FREE(&port->headers);
    free(port);
}
