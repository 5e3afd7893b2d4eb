/* One request to etcd, taken to whichever member will answer it.
 *
 * It goes first to the member that answered last, and if that fails, to the next at once. If that
 * member is silent for `hedge_ms` it goes to the next as well, and the first answer counts. So a
 * frozen member costs one such delay, and a slow one is not cut off. Attempts go on until a
 * deadline, because etcd silently drops what it forwarded to a leader that has died. */
#pragma once

#include "metadata/etcd/gateway.h"
#include "metadata/etcd/json.h"

enum {
    ETCD_HEDGE_MS = 50, /* for a small request */
};

enum etcd_ending {
    ETCD_ANSWERED,
    ETCD_REFUSED,     /* this request would be refused again */
    ETCD_FULL,        /* any write would be refused: the NOSPACE alarm is raised */
    ETCD_TOO_LARGE,   /* it was carried out, but the reply exceeds ETCD_MAX_REPLY_BYTES */
    ETCD_UNREACHABLE, /* no member answers, so any other request would fail too */
};

struct etcd_reply {
    enum etcd_ending ending;
    const json_t *response; /* if answered */
    size_t size;            /* of the response, in bytes */
    const char *error;      /* if not */
};

/* The call is idle by then, and may be started again. */
typedef void etcd_call_ended(void *context, const struct etcd_reply *reply);

struct etcd_call;

struct etcd_call *etcd_call_create(struct etcd_gateway *gateway, etcd_call_ended *ended,
                                   void *context);
void etcd_call_destroy(struct etcd_call *call);

/* The call must be idle. It takes the request; the path is static. */
void etcd_call_start(struct etcd_call *call, const char *path, json_t *request, long hedge_ms);
