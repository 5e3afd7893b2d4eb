/* Classifies etcd's error replies. HTTP statuses differ between etcd's versions, and one status
 * covers unlike causes, so the text decides, as in etcd's own client. */
#pragma once

#include "metadata/etcd/http_client.h"

#include <jansson.h>

enum etcd_error_kind {
    ETCD_ERROR_OF_MEMBER, /* another member may answer, or this one later */
    ETCD_ERROR_REFUSAL,   /* every member would refuse this request */
    ETCD_ERROR_NO_SPACE,
    ETCD_ERROR_NEEDS_LOGIN, /* there was no token, or it is no longer good */
    ETCD_ERROR_AUTH_IS_OFF,
};

struct etcd_error {
    enum etcd_error_kind kind;
    char quote[256];    /* the status and the text, on one line */
    const char *remedy; /* static, or NULL */
};

/* `response` is the reply as JSON, or NULL if it is not JSON. */
struct etcd_error etcd_error_read(const struct http_exchange *exchange, const json_t *response);
