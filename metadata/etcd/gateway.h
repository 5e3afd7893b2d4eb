/* How to reach one etcd cluster's JSON gateway: its endpoints, which of them answered last, and the
 * login. */
#pragma once

#include "metadata/backend.h"
#include "metadata/etcd/http_client.h"
#include "proto/limits.h"

struct etcd_gateway {
    struct event_base *base;
    struct http_client *http;
    char prefix[sizeof "/shardq//" + LIMIT_NAME_BYTES]; /* of every key */

    VECTOR(char *) endpoints; /* each SCHEME://HOST[:PORT] */
    size_t preferred;
    uint64_t etcd_cluster_id; /* that of the first answer */

    char *login; /* the request for a token; NULL without a user */
    char *token;
    bool auth_is_off; /* etcd has said so, and is asked without a token until it wants one */
};

/* On failure there is nothing to close. */
bool etcd_gateway_open(struct etcd_gateway *gateway, struct event_base *base,
                       const struct metadata_etcd_config *config, struct metadata_error *error);
void etcd_gateway_close(struct etcd_gateway *gateway);

/* Copies it. NULL makes the next call log in again. */
void etcd_gateway_set_token(struct etcd_gateway *gateway, const char *token);

static inline size_t etcd_gateway_after(const struct etcd_gateway *gateway, size_t endpoint)
{
    return (endpoint + 1) % gateway->endpoints.count;
}
