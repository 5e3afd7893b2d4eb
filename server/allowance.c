#include "server/allowance.h"

#include "cluster/budget.h"
#include "proto/limits.h"

#include <sys/param.h>

enum {
    PATIENCE_MS = 10000,
    IDLE_MS = 2 * SESSION_IDLE_MS,

    /* What an idle connection costs. */
    CONNECTION_BYTES = 1536,
    HTTP_CONNECTION_BYTES = 4096,
    TLS_BYTES = 18 << 10,

    /* However small the memory, a node is of use. */
    LEAST_CONNECTIONS = 256,
    LEAST_ARRIVAL_BYTES = 1 << 20,
    LEAST_HTTP_BYTES = 4 << 20,
    /* A reader's four answers in flight, so that one alone is never closed for being slow. */
    LEAST_OUTPUT_BYTES = 4 * (LIMIT_ANSWER_BYTES + LIMIT_MESSAGE_BYTES),
};

static size_t connections(size_t bytes, size_t bytes_each, size_t descriptors)
{
    return MIN(MAX(bytes / bytes_each, LEAST_CONNECTIONS), descriptors);
}

struct allowance allowance_of(uint64_t max_memory_bytes, size_t descriptors, bool tls)
{
    size_t tls_bytes = tls ? TLS_BYTES : 0;
    size_t http_bytes = budget_bytes(max_memory_bytes, BUDGET_HTTP);
    struct http_limits http = {
        .connections =
            connections(http_bytes / 4, HTTP_CONNECTION_BYTES + tls_bytes, descriptors / 4),
        .request_bytes = MAX(http_bytes / 2, LEAST_HTTP_BYTES),
        .reply_bytes = MAX(http_bytes / 4, LEAST_HTTP_BYTES),
        .patience_ms = PATIENCE_MS,
    };
    struct network_limits network = {
        .accepted = connections(budget_bytes(max_memory_bytes, BUDGET_CONNECTIONS),
                                CONNECTION_BYTES + tls_bytes, descriptors - http.connections),
        .arrival_bytes = MAX(budget_bytes(max_memory_bytes, BUDGET_ARRIVALS), LEAST_ARRIVAL_BYTES),
        .output_bytes = MAX(budget_bytes(max_memory_bytes, BUDGET_ANSWERS) / 2, LEAST_OUTPUT_BYTES),
        .patience_ms = PATIENCE_MS,
        .idle_ms = IDLE_MS,
    };
    return (struct allowance){network, http};
}
