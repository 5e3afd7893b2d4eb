/* The memory of requests in progress. Half of it is anyone's. The rest goes to connections that
 * hold no more than their share, so that none can shut the others out, and the last quarter only to
 * requests that do not wait, so that long polls cannot. */
#include "cluster/budget.h"
#include "cluster/requests/requests.h"

enum {
    OVERHEAD_BYTES =
        1536, /* the request, its task or transaction, and what their arenas round up */
    LEAST_LIMIT_BYTES = 1 << 20,
    WAITING_REQUEST_BYTES = 16 << 10,
    RETRY_MS = 10,
    RETRY_WAITING_MS = 250,
};

static bool waits(const Wire__Request *message)
{
    return (message->op_case == WIRE__REQUEST__OP_TAKE && message->take->wait_ms) ||
           (message->op_case == WIRE__REQUEST__OP_AWAIT && message->await->wait_ms);
}

static bool has_room(const struct requests *table, const struct request *request)
{
    size_t limit = greater(budget_bytes(table->env->config.max_memory_bytes, BUDGET_REQUESTS),
                           LEAST_LIMIT_BYTES);
    if (table->bytes < limit / 2)
        return true;
    size_t share = limit / 4 / (HASH_COUNT(table->connections) + 1);
    return request->connection->request_bytes <= share &&
           table->bytes < (waits(request->call.request) ? limit - limit / 4 : limit);
}

bool request_admit(struct request *request)
{
    INVARIANT(!request->charged_bytes);
    bool waiting = waits(request->call.request);
    if (waiting && request->arena.used_bytes > WAITING_REQUEST_BYTES) {
        request_fail(request, WIRE__STATUS__TOO_LARGE,
                     "a request that waits may be 16 KiB at most");
        return false;
    }
    if (!has_room(request->table, request)) {
        Wire__Response response = WIRE__RESPONSE__INIT;
        response.status = WIRE__STATUS__BUSY;
        response.error =
            (char *)"the node has too many requests in progress; use fewer at once, or "
                    "raise its --max-memory";
        response.retry_after_ms = waiting ? RETRY_WAITING_MS : RETRY_MS;
        request_answer(request, &response);
        return false;
    }
    request->charged_bytes = request->arena.used_bytes + OVERHEAD_BYTES;
    request->connection->request_bytes += request->charged_bytes;
    request->table->bytes += request->charged_bytes;
    return true;
}
