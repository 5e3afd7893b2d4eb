#include "server/monitoring/dashboard.h"

#include "client/blocking/client.h"
#include "cluster/stats.h"
#include "gateway/core/job.h"
#include "server/http/http.h"
#include "server/http/login.h"
#include "server/monitoring/dashboard_json.h"
#include "server/state.h"
#include "server/system.h"

#include <event2/event.h>
#include <event2/keyvalq_struct.h>

#define PAGE_PATH "/ui/"
#define API_PATH "/ui/api/"
#define STOPPING "the node is stopping"

/* The page shows bodies that anyone may have written. This policy keeps its scripts from turning a
 * string into markup, and from loading anything from another site. */
#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

enum {
    MAX_WAITING_REQUESTS = 64,
    CALL_TIMEOUT_MS = 3000,
    SURVEY_POLL_MS = 10,
    SURVEY_TIMEOUT_MS = 500,
    HEAD_MESSAGES = 10,
    BLOCKED_KEYS = 50,
};

struct dashboard {
    struct server *server;
    size_t jobs;
    VECTOR(struct survey_waiter) waiters;
    struct event *survey_timer; /* pending while there are waiters */
};

/* A request for the list of queues, which waits for the other nodes' stats. */
struct survey_waiter {
    struct evhttp_request *request;
    uint64_t deadline_ms;
};

/* A request that is one native call. */
struct dashboard_job {
    struct gateway_job core;
    struct dashboard *dashboard;
    struct evhttp_request *request;
};

static void reply_json(struct evhttp_request *request, struct buffer json)
{
    http_reply(request, HTTP_OK, "application/json", buffer_slice(&json));
    buffer_free(&json);
}

/* ---- The list of queues */

static void answer_waiters(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct dashboard *dashboard = context;
    struct node *node = dashboard->server->node;
    struct instant now = system_now();
    struct survey_waiter oldest = dashboard->waiters.items[0];
    bool ready = node_surveyed(node) || now.steady_ms >= oldest.deadline_ms;
    if (ready) {
        VECTOR_REMOVE(&dashboard->waiters, 0, 1);
        /* The keys may have been reloaded while the request waited, so it logs in again. */
        const struct access_key *key;
        if (login_require(oldest.request, dashboard->server, &key))
            reply_json(oldest.request, dashboard_json_queues(node, now, key));
    }
    struct timeval delay = timeval_of_ms(ready ? 0 : SURVEY_POLL_MS);
    if (dashboard->waiters.count)
        event_add(dashboard->survey_timer, &delay);
}

static void await_survey(struct dashboard *dashboard, struct evhttp_request *request)
{
    struct instant now = system_now();
    node_survey(dashboard->server->node, now);
    VECTOR_PUSH(&dashboard->waiters,
                (struct survey_waiter){request, now.steady_ms + SURVEY_TIMEOUT_MS});
    event_add(dashboard->survey_timer, &(struct timeval){0});
}

/* ---- Native calls */

static int http_status_of(shardq_status status)
{
    if (status == SHARDQ_DENIED)
        return HTTP_FORBIDDEN;
    if (status == SHARDQ_NO_QUEUE || status == SHARDQ_NO_GROUP)
        return HTTP_NOTFOUND;
    return status == SHARDQ_INVALID ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL;
}

static bool answer_call(struct gateway_job *core, size_t step)
{
    (void)step;
    struct evhttp_request *request = ((struct dashboard_job *)core)->request;
    if (core->failure)
        http_reply_text(request, http_status_of(core->failure->status), core->failure->error);
    else
        reply_json(request, dashboard_json_answers(job_last_result(core)->answers));
    return false;
}

static void free_job(struct gateway_job *core, bool abandoned)
{
    struct dashboard_job *job = (struct dashboard_job *)core;
    if (abandoned)
        http_reply_text(job->request, HTTP_SERVUNAVAIL, STOPPING);
    job->dashboard->jobs--;
    free(job);
}

/* Sessions are not shared, so that a closed page does not count as a client for ever. */
static const struct gateway_protocol dashboard_protocol = {
    .sessions = {.name = "dashboard", .timeout_ms = CALL_TIMEOUT_MS},
    .read_only = true,
    .step = answer_call,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__HTTP,
};

static void start_job(struct dashboard *dashboard, struct evhttp_request *request,
                      const struct access_key *key, struct client_request call)
{
    struct dashboard_job *job = NEW(struct dashboard_job);
    *job = (struct dashboard_job){.dashboard = dashboard, .request = request};
    dashboard->jobs++;
    char address[CLIENT_ADDRESS_BYTES];
    http_client_address(request, address);
    job_begin(&job->core, dashboard->server->gateway, &dashboard_protocol, address, system_now());
    job_authorize(&job->core, key);
    job_call(&job->core, call);
    job_run(&job->core);
}

static const char *parameter(const struct evkeyvalq *query, const char *name)
{
    const char *value = evhttp_find_header(query, name);
    return value ? value : "";
}

/* A topic is the name of a native op in client.proto. Only ops that change nothing are offered. */
static void ask_natively(struct dashboard *dashboard, struct evhttp_request *request,
                         const struct access_key *key, const char *topic,
                         const struct evkeyvalq *query)
{
    const char *queue = parameter(query, "queue");
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    Wire__Peek peek = WIRE__PEEK__INIT;
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    lookup.name = binary_of_text(queue);
    peek.max_count = HEAD_MESSAGES;
    list.max_count = BLOCKED_KEYS;
    Wire__Request requests[] = {
        REQUEST_OF(GET_CLUSTER, get_cluster, &empty), REQUEST_OF(LOOKUP, lookup, &lookup),
        REQUEST_OF(DESCRIBE, describe, &empty), REQUEST_OF(PEEK, peek, &peek),
        REQUEST_OF(LIST_BLOCKED, list_blocked, &list)};
    const ProtobufCFieldDescriptor *op =
        protobuf_c_message_descriptor_get_field_by_name(&wire__request__descriptor, topic);
    for (size_t i = 0; op && i < COUNT_OF(requests); i++) {
        if (requests[i].op_case != op->id)
            continue;
        requests[i].group = binary_of_text(parameter(query, "group"));
        unsigned long partition = strtoul(parameter(query, "partition"), NULL, 10);
        struct client_request native = {.request = &requests[i],
                                        .queue = queue,
                                        .pinned = op->id == WIRE__REQUEST__OP_PEEK ||
                                                  op->id == WIRE__REQUEST__OP_LIST_BLOCKED,
                                        .partition = (uint32_t)MIN(partition, LIMIT_PARTITIONS)};
        start_job(dashboard, request, key, native);
        return;
    }
    http_reply_text(request, HTTP_NOTFOUND, "not found");
}

/* ---- Routes */

static void on_api(struct evhttp_request *request, void *context)
{
    struct dashboard *dashboard = context;
    const struct access_key *key;
    if (!login_require(request, dashboard->server, &key) ||
        (!key && !login_require_own_host(request, dashboard->server)))
        return;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *topic = evhttp_uri_get_path(uri) + strlen(API_PATH);
    struct evkeyvalq query;
    if (evhttp_parse_query_str(evhttp_uri_get_query(uri), &query) != 0) {
        http_reply_text(request, HTTP_BADREQUEST, "the query must be NAME=VALUE&NAME=VALUE...");
    } else if (dashboard->jobs + dashboard->waiters.count >= MAX_WAITING_REQUESTS) {
        http_reply_text(request, HTTP_SERVUNAVAIL, "too many dashboards are waiting for this node");
    } else if (strcmp(topic, "queues") == 0) {
        await_survey(dashboard, request);
    } else if (strcmp(topic, "rings") != 0) {
        ask_natively(dashboard, request, key, topic, &query);
    } else if (login_require_everywhere(request, dashboard->server, key)) {
        reply_json(request, dashboard_json_rings(dashboard->server->node));
    }
    evhttp_clear_headers(&query);
}

static const char *content_type(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (strcmp(suffix, ".js") == 0)
        return "text/javascript; charset=utf-8";
    if (strcmp(suffix, ".css") == 0)
        return "text/css; charset=utf-8";
    return strcmp(suffix, ".svg") == 0 ? "image/svg+xml" : "text/html; charset=utf-8";
}

static void on_file(struct evhttp_request *request, void *server)
{
    const struct access_key *key;
    if (!login_require(request, server, &key))
        return;
    const char *name = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    name += strlen(PAGE_PATH);
    const struct dashboard_file *file = dashboard_files;
    while (file->name && strcmp(file->name, *name ? name : "index.html") != 0)
        file++;
    if (!file->name) {
        http_reply_text(request, HTTP_NOTFOUND, "not found");
        return;
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Security-Policy",
                      POLICY);
    http_reply(request, HTTP_OK, content_type(file->name),
               (struct slice){(const uint8_t *)file->data, file->size});
}

void dashboard_redirect(struct evhttp_request *request, void *unused)
{
    (void)unused;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Location", "ui/");
    http_reply_text(request, HTTP_MOVEPERM, "the dashboard is at " PAGE_PATH);
}

struct dashboard *dashboard_create(struct server *server)
{
    struct dashboard *dashboard = NEW(struct dashboard);
    dashboard->server = server;
    dashboard->survey_timer = memory_must(evtimer_new(server->base, answer_waiters, dashboard));
    http_route(server->http, "/ui", HTTP_READS, dashboard_redirect, NULL);
    http_route(server->http, PAGE_PATH, HTTP_READS, on_file, server);
    http_route(server->http, API_PATH, HTTP_READS, on_api, dashboard);
    return dashboard;
}

void dashboard_destroy(struct dashboard *dashboard)
{
    VECTOR_EACH (waiter, &dashboard->waiters)
        http_reply_text(waiter->request, HTTP_SERVUNAVAIL, STOPPING);
    VECTOR_FREE(&dashboard->waiters);
    event_free(dashboard->survey_timer);
    free(dashboard);
}
