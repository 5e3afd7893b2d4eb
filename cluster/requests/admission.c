/* Admits requests by the memory that those in progress hold. Any request gets in while less than
 * half of their budget is used. Beyond that, only a connection that holds no more than its share is
 * served, so that none can shut the others out. The last quarter is kept for requests that do not
 * wait, so that long polls cannot shut out the enqueues that would end them. */
#include "cluster/budget.h"
#include "cluster/requests/requests.h"

enum {
    /* This covers the request, its task or transaction, and what their arenas round up. */
    OVERHEAD_BYTES = 1536,
    LEAST_LIMIT_BYTES = 1 << 20,
    WAITING_REQUEST_BYTES = 16 << 10,
    RETRY_MS = 10,
    RETRY_WAITING_MS = 250,
};

static bool waits(const Wire__Request *message)
{
    return (message->op_case == WIRE__REQUEST__OP_TAKE && message->take->wait_ms) ||
           (message->op_case == WIRE__REQUEST__OP_READ && message->read->wait_ms) ||
           (message->op_case == WIRE__REQUEST__OP_FOLLOW && message->follow->wait_ms) ||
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
        Wire__Response response = FAILURE(
            WIRE__STATUS__BUSY, "the node has too many requests in progress; use fewer at once, or "
                                "raise its --max-memory");
        response.retry_after_ms = waiting ? RETRY_WAITING_MS : RETRY_MS;
        request_answer(request, &response);
        return false;
    }
    request->charged_bytes = request->arena.used_bytes + OVERHEAD_BYTES;
    request->connection->request_bytes += request->charged_bytes;
    request->table->bytes += request->charged_bytes;
    return true;
}
