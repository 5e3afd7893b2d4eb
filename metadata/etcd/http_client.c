#include "metadata/etcd/http_client.h"

#include "base/memory.h"

#include <stdio.h>

enum {
    MAX_KEPT_CONNECTIONS = 16,
    KEEPALIVE_SECONDS = 5,
};

struct http_client {
    struct event_base *base;
    CURLM *multi;
    CURL *model; /* the options that all transfers share */
    struct event *timer;
};

void timer_start_ms(struct event *timer, long delay_ms)
{
    evtimer_add(timer, (&(struct timeval){delay_ms / 1000, delay_ms % 1000 * 1000}));
}

static void wake_ended(struct http_client *client)
{
    int left;
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &left));) {
        char *owner;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        struct http_exchange *exchange = (struct http_exchange *)owner;
        exchange->ended = true;
        if (message->data.result == CURLE_OK)
            curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE, &exchange->status);
        else
            exchange->failure = curl_easy_strerror(message->data.result);
        event_active(exchange->wake, 0, 0);
    }
}

/* The timer's descriptor is -1, which is also CURL_SOCKET_TIMEOUT. */
static void drive(evutil_socket_t socket, short what, void *context)
{
    struct http_client *client = context;
    int ready = (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
    int running;
    curl_multi_socket_action(client->multi, socket, ready, &running);
    wake_ended(client);
}

static int watch_socket(CURL *transfer, curl_socket_t socket, int wanted, void *context,
                        void *old_event)
{
    (void)transfer;
    struct http_client *client = context;
    if (old_event)
        event_free(old_event);
    if (wanted == CURL_POLL_REMOVE)
        return 0;
    int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
    struct event *event =
        memory_must(event_new(client->base, socket, (short)(what | EV_PERSIST), drive, client));
    event_add(event, NULL);
    curl_multi_assign(client->multi, socket, event);
    return 0;
}

static int set_timer(CURLM *multi, long delay_ms, void *context)
{
    (void)multi;
    struct http_client *client = context;
    if (delay_ms < 0)
        evtimer_del(client->timer);
    else
        timer_start_ms(client->timer, delay_ms);
    return 0;
}

static size_t receive(const char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct http_exchange *exchange = context;
    exchange->overflowed = exchange->reply.size + size > ETCD_MAX_REPLY_BYTES;
    if (exchange->overflowed)
        return 0;
    buffer_append(&exchange->reply, data, size);
    if (exchange->streaming)
        event_active(exchange->wake, 0, 0);
    return size;
}

static CURL *make_model(const struct metadata_etcd_config *config)
{
    CURL *model = memory_must(curl_easy_init());
    curl_easy_setopt(model, CURLOPT_PROXY, "");
    curl_easy_setopt(model, CURLOPT_NOSIGNAL, 1L);
    /* Without this, dropping a transfer waits for its name look-up, and the event loop with it. */
    curl_easy_setopt(model, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(model, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(model, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(model, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(model, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(model, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(model, CURLOPT_SSLCERT, config->cert_file);
    curl_easy_setopt(model, CURLOPT_SSLKEY, config->key_file);
    /* Each new connection reads the files, so that renewed ones need no restart. */
    curl_easy_setopt(model, CURLOPT_CA_CACHE_TIMEOUT, 0L);
    if (config->ca_file) {
        curl_easy_setopt(model, CURLOPT_CAINFO, config->ca_file);
        curl_easy_setopt(model, CURLOPT_CAPATH, NULL);
    }
    return model;
}

struct http_client *http_client_create(struct event_base *base,
                                       const struct metadata_etcd_config *config)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct http_client *client = NEW(struct http_client);
    client->base = base;
    client->model = make_model(config);
    client->timer = memory_must(evtimer_new(base, drive, client));
    client->multi = memory_must(curl_multi_init());
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)MAX_KEPT_CONNECTIONS);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    return client;
}

void http_client_destroy(struct http_client *client)
{
    curl_multi_cleanup(client->multi);
    curl_easy_cleanup(client->model);
    event_free(client->timer);
    free(client);
    curl_global_cleanup();
}

static char *concatenate(const char *first, const char *second)
{
    char *both;
    return memory_must(asprintf(&both, "%s%s", first, second) < 0 ? NULL : both);
}

static struct curl_slist *make_headers(const char *token)
{
    /* A member without a leader then refuses at once, where it would hang for 7 s. */
    struct curl_slist *headers =
        memory_must(curl_slist_append(NULL, "Grpc-Metadata-hasleader: true"));
    headers = memory_must(curl_slist_append(headers, "Content-Type: application/json"));
    headers = memory_must(curl_slist_append(headers, "Expect:"));
    if (token) {
        char *line = concatenate("Authorization: ", token); /* etcd takes no "Bearer" */
        headers = memory_must(curl_slist_append(headers, line));
        free(line);
    }
    return headers;
}

void http_exchange_start(struct http_client *client, struct http_exchange *exchange,
                         const struct http_post *post)
{
    http_exchange_reset(client, exchange);
    CURL *transfer = memory_must(curl_easy_duphandle(client->model));
    *exchange = (struct http_exchange){.transfer = transfer,
                                       .headers = make_headers(post->token),
                                       .wake = post->wake,
                                       .streaming = post->streaming};
    char *url = concatenate(post->origin, post->path);
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    free(url);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(transfer, CURLOPT_COPYPOSTFIELDS, post->body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, exchange);
    curl_multi_add_handle(client->multi, transfer);
}

void http_exchange_reset(struct http_client *client, struct http_exchange *exchange)
{
    if (!exchange->transfer)
        return;
    curl_multi_remove_handle(client->multi, exchange->transfer);
    curl_easy_cleanup(exchange->transfer);
    curl_slist_free_all(exchange->headers);
    buffer_free(&exchange->reply);
    *exchange = (struct http_exchange){0};
}
