/* What the two ports may take of --max-memory and of the process's descriptors. */
#ifndef SHARDQ_SERVER_ALLOWANCE_H
#define SHARDQ_SERVER_ALLOWANCE_H

#include "server/http/guard.h"
#include "server/net/network.h"

struct allowance {
    struct network_limits network;
    struct http_limits http;
};

/* `max_memory_bytes` is 0 for the default. */
struct allowance allowance_of(uint64_t max_memory_bytes, size_t descriptors, bool tls);

#endif
