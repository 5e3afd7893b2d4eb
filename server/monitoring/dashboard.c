#include "server/monitoring/dashboard.h"

#include "base/memory.h"
#include "client/blocking/client.h"
#include "cluster/stats.h"
#include "server/http/http.h"
#include "server/http/login.h"
#include "server/local.h"
#include "server/monitoring/dashboard_json.h"
#include "server/running.h"
#include "server/system.h"

#include <event2/event.h>
#include <event2/keyvalq_struct.h>
#include <utlist.h>

#define PAGE_PATH "/ui/"
#define API_PATH "/ui/api/"

/* No markup can be made from a string, and nothing is loaded from anywhere else. */
#define POLICY                                                                          \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'; trusted-types 'none'"

enum {
    MAX_QUESTIONS = 64,
    CALL_TIMEOUT_MS = 3000,
    SURVEY_POLL_MS = 10,
    SURVEY_PATIENCE_MS = 500,
    HEAD_MESSAGES = 10,
    BLOCKED_KEYS = 50,
    HTTP_FORBIDDEN = 403,
};

struct dashboard {
    struct server *server;
    struct question *questions;
    size_t question_count;
};

/* A request of the page's that waits: for a native call, or else for a survey. */
struct question {
    struct dashboard *dashboard;
    struct evhttp_request *request;
    struct event *turn; /* on which it goes on */
    struct local_client *client;
    struct client_call *call;
    uint64_t asked_at_ms;
    struct question *prev, *next;
};

static void reply_json(struct evhttp_request *request, struct buffer *json)
{
    http_reply(request, HTTP_OK, "application/json", buffer_slice(json));
    buffer_free(json);
}

static struct question *question_create(struct dashboard *dashboard, struct evhttp_request *request,
                                        event_callback_fn go_on)
{
    struct question *question = NEW(struct question);
    question->dashboard = dashboard;
    question->request = request;
    question->turn = memory_must(evtimer_new(dashboard->server->base, go_on, question));
    question->asked_at_ms = system_now().steady_ms;
    DL_APPEND(dashboard->questions, question);
    dashboard->question_count++;
    return question;
}

static void question_free(struct question *question)
{
    if (question->client)
        local_client_close(question->client);
    event_free(question->turn);
    DL_DELETE(question->dashboard->questions, question);
    question->dashboard->question_count--;
    free(question);
}

static void question_go_on_in(struct question *question, uint64_t ms)
{
    struct timeval delay = timeval_of_ms(ms);
    event_add(question->turn, &delay);
}

static void answer_when_surveyed(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct question *question = context;
    struct node *node = question->dashboard->server->node;
    struct instant now = system_now();
    if (!node_surveyed(node) && now.steady_ms < question->asked_at_ms + SURVEY_PATIENCE_MS) {
        question_go_on_in(question, SURVEY_POLL_MS);
        return;
    }
    /* Again, as the keys may have been reloaded meanwhile. */
    const struct access_key *key;
    if (login_require(question->request, question->dashboard->server, &key)) {
        struct buffer json = {0};
        dashboard_json_queues(&json, node, now, key);
        reply_json(question->request, &json);
    }
    question_free(question);
}

static int http_status_of(shardq_status status)
{
    if (status == SHARDQ_DENIED)
        return HTTP_FORBIDDEN;
    if (status == SHARDQ_NO_QUEUE || status == SHARDQ_NO_GROUP)
        return HTTP_NOTFOUND;
    return status == SHARDQ_INVALID ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL;
}

static void answer_call(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct question *question = context;
    const struct client_result *result = client_call_result(question->call);
    if (result->status == SHARDQ_OK) {
        struct buffer json = {0};
        dashboard_json_answers(&json, result->answers);
        reply_json(question->request, &json);
    } else {
        http_reply_text(question->request, http_status_of(result->status), result->error);
    }
    question_free(question);
}

/* A client cannot be closed from its own callback. */
static void on_call_finished(void *question, struct client_call *call)
{
    (void)call;
    question_go_on_in(question, 0);
}

static void call(struct dashboard *dashboard, struct evhttp_request *request,
                 const struct access_key *key, const struct client_request *native)
{
    struct question *question = question_create(dashboard, request, answer_call);
    struct local_client_config config = {.key_id = key ? key->id : NULL,
                                         .name = "dashboard",
                                         .timeout_ms = CALL_TIMEOUT_MS,
                                         .finished = on_call_finished,
                                         .context = question};
    question->client = local_client_open(dashboard->server->local, &config);
    question->call = local_client_call(question->client, native);
}

static const char *parameter(const struct evkeyvalq *query, const char *name)
{
    const char *value = evhttp_find_header(query, name);
    return value ? value : "";
}

/* The topics that are one native call each, under the name of its op. */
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
        call(dashboard, request, key, &native);
        return;
    }
    http_reply_text(request, HTTP_NOTFOUND, "not found");
}

static void on_api(struct evhttp_request *request, void *context)
{
    struct dashboard *dashboard = context;
    struct node *node = dashboard->server->node;
    const struct access_key *key;
    if (!login_require(request, dashboard->server, &key) ||
        (!key && !login_require_own_host(request)))
        return;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *topic = evhttp_uri_get_path(uri) + strlen(API_PATH);
    struct evkeyvalq query;
    if (evhttp_parse_query_str(evhttp_uri_get_query(uri), &query) != 0) {
        http_reply_text(request, HTTP_BADREQUEST, "the query must be NAME=VALUE&NAME=VALUE...");
    } else if (dashboard->question_count >= MAX_QUESTIONS) {
        http_reply_text(request, HTTP_SERVUNAVAIL, "too many dashboards are waiting for this node");
    } else if (strcmp(topic, "queues") == 0) {
        node_survey(node, system_now());
        question_go_on_in(question_create(dashboard, request, answer_when_surveyed), 0);
    } else if (strcmp(topic, "rings") != 0) {
        ask_natively(dashboard, request, key, topic, &query);
    } else if (login_require_everywhere(request, key)) {
        struct buffer json = {0};
        dashboard_json_rings(&json, node);
        reply_json(request, &json);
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

void dashboard_point_there(struct evhttp_request *request, void *unused)
{
    (void)unused;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Location", "ui/");
    http_reply_text(request, HTTP_MOVEPERM, "the dashboard is at " PAGE_PATH);
}

struct dashboard *dashboard_create(struct server *server)
{
    struct dashboard *dashboard = NEW(struct dashboard);
    dashboard->server = server;
    http_route(server->http, "/ui", HTTP_READS, dashboard_point_there, NULL);
    http_route(server->http, PAGE_PATH, HTTP_READS, on_file, server);
    http_route(server->http, API_PATH, HTTP_READS, on_api, dashboard);
    return dashboard;
}

void dashboard_destroy(struct dashboard *dashboard)
{
    struct question *question;
    struct question *next;
    DL_FOREACH_SAFE (dashboard->questions, question, next) {
        http_reply_text(question->request, HTTP_SERVUNAVAIL, "the node is stopping");
        question_free(question);
    }
    free(dashboard);
}
