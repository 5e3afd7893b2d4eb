#include "metadata/etcd/watch.h"

#include "metadata/etcd/json.h"

enum {
    REVIEW_MS = 250
};

struct etcd_watch {
    const struct metadata_listener *listener;
    void (*gap)(void *context); /* or NULL */
    struct etcd_gateway *gateway;
    struct event *woken, *review;
    struct http_exchange stream;
    size_t endpoint;
    uint64_t next_revision; /* where a new stream resumes; 0 for the present */
};

static void open_stream(struct etcd_watch *watch)
{
    struct etcd_gateway *gateway = watch->gateway;
    json_t *create = etcd_json_range(gateway->prefix, NULL);
    /* Otherwise a watch that has fallen behind is sent up to 1,000 revisions in one message. */
    etcd_json_set(create, "fragment", json_true());
    etcd_json_set(create, "start_revision", etcd_json_number(watch->next_revision));
    char *body = etcd_json_print(JSON("{s:o}", "create_request", create));

    watch->endpoint = gateway->preferred;
    struct http_post post = {.origin = gateway->endpoints.items[watch->endpoint],
                             .path = "/v3/watch",
                             .token = gateway->token,
                             .body = body,
                             .wake = watch->woken,
                             .streaming = true};
    http_exchange_start(gateway->http, &watch->stream, &post);
    free(body);
}

static void on_review(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_watch *watch = context;
    if (!watch->stream.transfer || watch->endpoint != watch->gateway->preferred)
        open_stream(watch);
}

static void report_gap(const struct etcd_watch *watch)
{
    if (watch->gap)
        watch->gap(watch->listener->context);
}

static void report_events(struct etcd_watch *watch, const json_t *events)
{
    struct item_list changes = {0};
    for (size_t i = 0; i < json_array_size(events); i++)
        etcd_json_read_item(watch->gateway->prefix,
                            json_object_get(json_array_get(events, i), "kv"), &changes);
    VECTOR_EACH (item, &changes.list) {
        watch->next_revision = item->revision + 1;
        if (!item->value.size)
            report_gap(watch);
        else if (watch->listener->changed)
            watch->listener->changed(watch->listener->context, item);
    }
    item_list_free(&changes);
}

/* Whether the stream is still of use. An error has no "result", whichever version spells it. */
static bool read_result(struct etcd_watch *watch, const json_t *result)
{
    uint64_t cluster_id = etcd_json_read_number(json_object_get(result, "header"), "cluster_id");
    if (!result ||
        (watch->gateway->etcd_cluster_id && cluster_id != watch->gateway->etcd_cluster_id))
        return false;
    if (json_is_true(json_object_get(result, "canceled"))) {
        /* Its revision has been compacted away; etcd leaves the dead stream open. */
        watch->next_revision = 0;
        return false;
    }
    uint64_t present = etcd_json_read_revision(result) + 1;
    if (json_is_true(json_object_get(result, "created"))) {
        if (watch->next_revision == 0 || watch->next_revision > present)
            watch->next_revision = present;
        report_gap(watch);
    }
    report_events(watch, json_object_get(result, "events"));
    return true;
}

/* A message is a line, and may span reads. */
static bool read_lines(struct etcd_watch *watch)
{
    struct buffer *unread = &watch->stream.reply;
    bool alive = true;
    for (uint8_t *end; alive && unread->size && (end = memchr(unread->data, '\n', unread->size));) {
        size_t length = (size_t)(end + 1 - unread->data);
        json_t *message = json_loadb((const char *)unread->data, length, 0, NULL);
        alive = read_result(watch, json_object_get(message, "result"));
        json_decref(message);
        unread->size -= length;
        memmove(unread->data, end + 1, unread->size);
    }
    return alive;
}

static void on_woken(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct etcd_watch *watch = context;
    struct etcd_gateway *gateway = watch->gateway;
    if (read_lines(watch) && !watch->stream.ended)
        return;
    /* A message that was cut off may be too large to take, and would be sent again. */
    if (watch->stream.reply.size)
        watch->next_revision = 0;
    if (watch->stream.failure && gateway->preferred == watch->endpoint)
        gateway->preferred = etcd_gateway_after(gateway, watch->endpoint);
    http_exchange_reset(gateway->http, &watch->stream);
}

struct etcd_watch *etcd_watch_create(const struct metadata_listener *listener,
                                     void (*gap)(void *context), struct etcd_gateway *gateway)
{
    struct etcd_watch *watch = NEW(struct etcd_watch);
    watch->listener = listener;
    watch->gap = gap;
    watch->gateway = gateway;
    watch->woken = memory_must(evtimer_new(gateway->base, on_woken, watch));
    watch->review = memory_must(event_new(gateway->base, -1, EV_PERSIST, on_review, watch));
    timer_start_ms(watch->review, REVIEW_MS);
    open_stream(watch);
    return watch;
}

void etcd_watch_destroy(struct etcd_watch *watch)
{
    http_exchange_reset(watch->gateway->http, &watch->stream);
    event_free(watch->woken);
    event_free(watch->review);
    free(watch);
}
