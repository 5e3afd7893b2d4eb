/* Enqueuing one atomic batch at a time. */
#include "client/blocking/outgoing.h"

static shardq_status gather(shardq_client *client, struct batch_builder *builder,
                            const uint8_t *messages, size_t message_size, size_t count)
{
    /* The loop stops just past a limit, which is enough for the batch to be refused. */
    size_t total = 0;
    for (size_t i = 0; i < count && i <= LIMIT_BATCH_MESSAGES && total <= LIMIT_BATCH_BYTES; i++) {
        shardq_scheduled message;
        size_t bytes = 0;
        shardq_status status =
            outgoing_read(client, messages + i * message_size, message_size, &message);
        if (status == SHARDQ_OK)
            status = outgoing_check(client, &message, &bytes);
        if (status != SHARDQ_OK)
            return status;
        if (!outgoing_add(builder, &message))
            return client_out_of_memory(client);
        total += bytes;
    }
    return SHARDQ_OK;
}

static shardq_status enqueue(shardq_client *client, const char *queue, const void *messages,
                             size_t message_size, size_t count, shardq_enqueued *results)
{
    struct batch_builder builder = {0};
    struct result_memory memory = {0};
    shardq_status status = gather(client, &builder, messages, message_size, count);
    if (status == SHARDQ_OK && count) {
        Wire__Batch batch = batch_builder_view(&builder);
        Wire__Request request = REQUEST_OF(ENQUEUE, enqueue, &batch);
        const struct client_result *result;
        status = client_run(client, (struct client_request){.request = &request, .queue = queue},
                            &memory, &result);
        struct enqueued_cursor cursor = {.answer = status == SHARDQ_OK ? result->answers : NULL};
        for (size_t i = 0; cursor.answer && results && i < count; i++)
            results[i] = enqueued_next(&cursor);
    }
    result_memory_free(&memory);
    batch_builder_clear(&builder, 0);
    return status;
}

shardq_status shardq_enqueue(shardq_client *client, const char *queue,
                             const shardq_outgoing *messages, size_t count,
                             shardq_enqueued *results)
{
    return enqueue(client, queue, messages, sizeof(*messages), count, results);
}

shardq_status shardq_enqueue_scheduled(shardq_client *client, const char *queue,
                                       const shardq_scheduled *messages, size_t message_size,
                                       size_t count, shardq_enqueued *results)
{
    shardq_status status = outgoing_check_size(client, message_size);
    return status == SHARDQ_OK ? enqueue(client, queue, messages, message_size, count, results)
                               : status;
}
