/* Acks, nacks and extensions. Neighbouring receipts of one partition and group share a request, and
 * a bounded number of requests are in flight. */
#include "client/blocking/life.h"

#include <stdio.h>

enum {
    WINDOW_REQUESTS = 64,
};

struct pending_settle {
    struct client_call *call;
    size_t count;
    bool *stale; /* or NULL */
};

struct shardq_settler {
    struct client_handle handle;
    char queue[LIMIT_NAME_BYTES + 2]; /* with room to show that a name is too long */
    Wire__Settle__Action action;
    uint64_t duration_ms;
    shardq_bytes reason;

    /* The request that is being put together. */
    uint64_t partition_id;
    uint32_t group_id;
    struct buffer seqs, deliveries;
    bool *stale; /* where the result for its first receipt goes, or NULL */

    struct pending_settle pending[WINDOW_REQUESTS];
    uint64_t started, collected;
    uint64_t settled_count, stale_count;
    struct client_failure failure;
};

static void settler_init(shardq_settler *settler, shardq_client *client, const char *queue)
{
    *settler = (shardq_settler){.handle.client = client, .action = WIRE__SETTLE__ACTION__ACK};
    (void)snprintf(settler->queue, sizeof(settler->queue), "%s", queue ? queue : "");
}

static void settler_clear(shardq_settler *settler)
{
    free(settler->seqs.data);
    free(settler->deliveries.data);
}

static void collect_oldest(shardq_settler *settler)
{
    struct pending_settle *oldest = &settler->pending[settler->collected++ % WINDOW_REQUESTS];
    const struct client_result *result = client_finish(settler->handle.client, oldest->call);
    if (result->status == SHARDQ_OK) {
        const Wire__Settled *settled = result->answers->response->settled;
        for (size_t i = 0; oldest->stale && i < settled->n_stale_indexes; i++)
            if (settled->stale_indexes[i] < oldest->count)
                oldest->stale[settled->stale_indexes[i]] = true;
        settler->stale_count += settled->n_stale_indexes;
        settler->settled_count += oldest->count - settled->n_stale_indexes;
    } else if (result->status == SHARDQ_STALE) {
        for (size_t i = 0; oldest->stale && i < oldest->count; i++)
            oldest->stale[i] = true;
        settler->stale_count += oldest->count;
    } else {
        client_failure_note(&settler->failure, result->status, result->error);
    }
    client_call_free(oldest->call);
}

static void send_request(shardq_settler *settler)
{
    size_t count = settler->deliveries.size / sizeof(uint64_t);
    settler->seqs.size = settler->deliveries.size = 0;
    if (settler->started - settler->collected == WINDOW_REQUESTS)
        collect_oldest(settler);
    if (count == 0 || settler->failure.status != SHARDQ_OK)
        return;
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = settler->action;
    settle.duration_ms = (uint32_t)MIN(settler->duration_ms, DELAY_IS_LONG);
    settle.long_delay_ms = settle.duration_ms == DELAY_IS_LONG ? settler->duration_ms : 0;
    settle.reason = binary_of_bytes(settler->reason);
    settle.group_id = settler->group_id;
    settle.n_seqs = settle.n_deliveries = count;
    settle.seqs = (uint64_t *)settler->seqs.data;
    settle.deliveries = (uint64_t *)settler->deliveries.data;
    Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
    request.partition = settler->partition_id;
    struct client_call *call =
        client_start(settler->handle.client,
                     &(struct client_request){.request = &request, .queue = settler->queue});
    if (!call) {
        client_failure_note(&settler->failure, SHARDQ_NO_MEMORY, "out of memory");
        return;
    }
    settler->pending[settler->started++ % WINDOW_REQUESTS] =
        (struct pending_settle){call, count, settler->stale};
    if (settler->stale)
        settler->stale += count;
}

static void add(shardq_settler *settler, const shardq_receipt *receipt)
{
    if (receipt->partition_id != settler->partition_id || receipt->group_id != settler->group_id ||
        settler->seqs.size == LIMIT_ANSWER_MESSAGES * sizeof(uint64_t))
        send_request(settler);
    settler->partition_id = receipt->partition_id;
    settler->group_id = receipt->group_id;
    if (!buffer_try_append(&settler->seqs, &receipt->seq, sizeof(uint64_t)) ||
        !buffer_try_append(&settler->deliveries, &receipt->delivery, sizeof(uint64_t)))
        client_failure_note(&settler->failure, SHARDQ_NO_MEMORY, "out of memory");
}

static const struct client_failure *drain(struct client_handle *handle)
{
    shardq_settler *settler = (shardq_settler *)handle;
    bool healthy = settler->failure.status == SHARDQ_OK;
    while (settler->collected < settler->started)
        collect_oldest(settler);
    return healthy && settler->failure.status != SHARDQ_OK ? &settler->failure : NULL;
}

static bool abandon(struct client_handle *handle)
{
    shardq_settler *settler = (shardq_settler *)handle;
    bool any = settler->collected < settler->started;
    for (; settler->collected < settler->started; settler->collected++)
        client_call_free(settler->pending[settler->collected % WINDOW_REQUESTS].call);
    return any;
}

static struct client_failure *failure_of(struct client_handle *handle)
{
    return &((shardq_settler *)handle)->failure;
}

static const struct handle_kind settler_kind = {
    .drain = drain,
    .abandon = abandon,
    .failure = failure_of,
    .lost = "a settler's last messages may not be acked, and may come back"};

shardq_status shardq_settler_open(shardq_client *client, const char *queue, shardq_settler **opened)
{
    if (!(*opened = malloc(sizeof(**opened))))
        return client_out_of_memory(client);
    settler_init(*opened, client, queue);
    handle_attach(&(*opened)->handle, client, &settler_kind);
    return SHARDQ_OK;
}

shardq_status shardq_settler_ack(shardq_settler *settler, const shardq_message *messages,
                                 size_t count)
{
    CLIENT_IN_USE(settler->handle.client);
    for (size_t i = 0; i < count; i++)
        add(settler, &messages[i].receipt);
    send_request(settler);
    client_turn(settler->handle.client, false, -1);
    while (settler->collected < settler->started &&
           client_call_result(settler->pending[settler->collected % WINDOW_REQUESTS].call))
        collect_oldest(settler);
    return settler->failure.status == SHARDQ_OK ? SHARDQ_OK : shardq_settler_flush(settler, NULL);
}

shardq_status shardq_settler_flush(shardq_settler *settler, uint64_t *stale)
{
    CLIENT_IN_USE(settler->handle.client);
    drain(&settler->handle);
    if (stale)
        *stale = settler->stale_count;
    /* "Not done" would be untrue of the receipts that were settled. */
    if (settler->failure.status != SHARDQ_OK && settler->settled_count)
        settler->failure.status = SHARDQ_OUTCOME_UNKNOWN;
    return client_fail(settler->handle.client, settler->failure.status, settler->failure.error);
}

void shardq_settler_close(shardq_settler *settler)
{
    if (!settler)
        return;
    handle_detach(&settler->handle, true);
    settler_clear(settler);
    free(settler);
}

static shardq_status settle(shardq_client *client, const char *queue, Wire__Settle__Action action,
                            uint64_t duration_ms, shardq_bytes reason,
                            const shardq_receipt *receipts, size_t count, bool *stale)
{
    CLIENT_IN_USE(client);
    shardq_settler settler;
    settler_init(&settler, client, queue);
    settler.action = action;
    settler.duration_ms = duration_ms;
    settler.reason = reason;
    settler.stale = stale;
    if (stale)
        memset(stale, 0, count * sizeof(*stale));
    for (size_t i = 0; i < count; i++)
        add(&settler, &receipts[i]);
    send_request(&settler);
    shardq_status status = shardq_settler_flush(&settler, NULL);
    settler_clear(&settler);
    if (status != SHARDQ_OK || !settler.stale_count)
        return status;
    return client_fail(
        client, SHARDQ_STALE,
        "a receipt no longer holds its message: the lease ended, or it is from "
        "another queue. Receive the message again, and extend leases that run short");
}

shardq_status shardq_ack(shardq_client *client, const char *queue, const shardq_receipt *receipts,
                         size_t count, bool *stale)
{
    return settle(client, queue, WIRE__SETTLE__ACTION__ACK, 0, (shardq_bytes){0}, receipts, count,
                  stale);
}

shardq_status shardq_nack(shardq_client *client, const char *queue, const shardq_receipt *receipts,
                          size_t count, uint32_t delay_ms, bool *stale)
{
    return shardq_nack_long(client, queue, receipts, count, delay_ms, stale);
}

shardq_status shardq_nack_long(shardq_client *client, const char *queue,
                               const shardq_receipt *receipts, size_t count, uint64_t delay_ms,
                               bool *stale)
{
    return shardq_nack_with_reason(client, queue, receipts, count, delay_ms, (shardq_bytes){0},
                                   stale);
}

_Static_assert((int)SHARDQ_REASON_BYTES == LIMIT_REASON_BYTES, "shardq.h states the limit");

shardq_status shardq_nack_with_reason(shardq_client *client, const char *queue,
                                      const shardq_receipt *receipts, size_t count,
                                      uint64_t delay_ms, shardq_bytes reason, bool *stale)
{
    if (reason.size > LIMIT_REASON_BYTES)
        return client_fail(client, SHARDQ_TOO_LARGE, "a reason may be at most 1024 bytes");
    return settle(client, queue, WIRE__SETTLE__ACTION__NACK, delay_ms, reason, receipts, count,
                  stale);
}

shardq_status shardq_extend(shardq_client *client, const char *queue,
                            const shardq_receipt *receipts, size_t count, uint32_t lease_ms,
                            bool *stale)
{
    return settle(client, queue, WIRE__SETTLE__ACTION__EXTEND, lease_ms, (shardq_bytes){0},
                  receipts, count, stale);
}
