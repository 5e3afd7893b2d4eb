/* HTTP POSTs to etcd: libcurl's multi interface on libevent, over connections that are kept alive.
 * It has no callbacks: it activates the owner's event, and the owner then reads the exchange. */
#pragma once

#include "metadata/metadata.h"

#include <curl/curl.h>
#include <event2/event.h>

/* An exchange fails if more than ETCD_MAX_REPLY_BYTES of its reply lie unread. */
enum {
    /* etcd takes no value above 1.5 MiB, which is 2 MiB in base64, so a reply holds at least 8. */
    ETCD_MAX_REPLY_BYTES = 20 << 20,
    ETCD_VALUES_THAT_FIT = 8,
};

struct http_client;

struct http_post {
    const char *origin;
    const char *path;
    const char *token; /* or NULL */
    const char *body;  /* copied */
    struct event *wake;
    bool streaming; /* wake for every piece of the reply, not only at its end */
};

/* All zero is idle. It must not move while it is under way. */
struct http_exchange {
    CURL *transfer; /* NULL when idle */
    struct curl_slist *headers;
    struct event *wake;
    bool streaming;

    struct buffer reply; /* the owner may take bytes out */
    bool ended;
    bool overflowed;     /* it failed because the reply was too long */
    long status;         /* once ended: HTTP's, or 0 with a `failure` */
    const char *failure; /* static text */
};

struct http_client *http_client_create(struct event_base *base,
                                       const struct metadata_etcd_config *config);
/* Every exchange must be idle. */
void http_client_destroy(struct http_client *client);

/* Drops any transfer that the exchange still has under way. */
void http_exchange_start(struct http_client *client, struct http_exchange *exchange,
                         const struct http_post *post);
/* Makes it idle, from any state. */
void http_exchange_reset(struct http_client *client, struct http_exchange *exchange);

void timer_start_ms(struct event *timer, long delay_ms);
