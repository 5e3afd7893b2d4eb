#include "server/net/limits.h"

#include "cluster/catalog/tombstone_budget.h"
#include "proto/limits.h"

#include <sys/param.h>

enum {
    STALL_TIMEOUT_MS = 10000,

    /* What an idle connection costs. */
    CONNECTION_BYTES = 1536,
    HTTP_CONNECTION_BYTES = 4096,
    TLS_BYTES = 18 << 10,

    /* These floors keep a node useful, however small --max-memory is. */
    LEAST_CONNECTIONS = 256,
    LEAST_INPUT_BYTES = 1 << 20,
    LEAST_HTTP_BYTES = 4 << 20,
    /* A consumer has up to four answers in flight. They must fit, so that a consumer that is alone
     * is never closed for being slow. */
    LEAST_OUTPUT_BYTES = 4 * (LIMIT_ANSWER_BYTES + LIMIT_MESSAGE_BYTES),
};

static size_t connections(size_t bytes, size_t bytes_each, size_t descriptors)
{
    return MIN(MAX(bytes / bytes_each, LEAST_CONNECTIONS), descriptors);
}

struct server_limits server_limits_of(uint64_t max_memory_bytes, size_t descriptors, bool tls,
                                      bool kafka)
{
    size_t parts = kafka ? 2 : 1;
    size_t tls_bytes = tls ? TLS_BYTES : 0;
    size_t http_bytes = budget_bytes(max_memory_bytes, BUDGET_HTTP) / parts;
    size_t answer_bytes = budget_bytes(max_memory_bytes, BUDGET_ANSWERS) / 2;
    size_t idle_bytes = budget_bytes(max_memory_bytes, BUDGET_CONNECTIONS) -
                        tombstone_budget_bytes(max_memory_bytes);
    struct listener_limits http = {
        .connections =
            connections(http_bytes / 4, HTTP_CONNECTION_BYTES + tls_bytes, descriptors / 4),
        .input_bytes = MAX(http_bytes / 2, LEAST_HTTP_BYTES),
        .output_bytes = MAX(http_bytes / 4, LEAST_HTTP_BYTES),
        .stall_timeout_ms = STALL_TIMEOUT_MS,
        .idle_timeout_ms = UNREAD_TIMEOUT_MS, /* evhttp has one timeout for both */
        .borrowed_bytes = answer_bytes,
    };
    struct listener_limits native = {
        .connections = connections(idle_bytes / parts, CONNECTION_BYTES + tls_bytes,
                                   (descriptors - http.connections) / parts),
        .input_bytes =
            MAX(budget_bytes(max_memory_bytes, BUDGET_ARRIVALS) / parts, LEAST_INPUT_BYTES),
        .output_bytes = MAX(answer_bytes / parts, LEAST_OUTPUT_BYTES),
        .stall_timeout_ms = STALL_TIMEOUT_MS,
        .idle_timeout_ms = 2 * SESSION_IDLE_MS,
        .peer_bytes = budget_bytes(max_memory_bytes, BUDGET_LAG),
        .borrowed_bytes = answer_bytes,
    };
    return (struct server_limits){native, http, native, MAX(http_bytes / 2, LEAST_INPUT_BYTES)};
}
