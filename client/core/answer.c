#include "client/core/answer.h"

#include "proto/batch.h"
#include "proto/limits.h"
#include "proto/operations.h"

void client_answer_free(struct client_answer *answer)
{
    if (answer)
        arena_free(&answer->arena);
    free(answer);
}

static bool enqueued_fits(const Wire__Enqueued *enqueued, size_t count)
{
    for (size_t i = 0; i < enqueued->n_duplicate_indexes; i++)
        if (enqueued->duplicate_indexes[i] >= count)
            return false;
    return enqueued->n_duplicate_indexes == enqueued->n_duplicate_seqs;
}

static size_t most_messages(const Wire__Request *request)
{
    if (request->op_case == WIRE__REQUEST__OP_TAKE)
        return request->take->max_count;
    if (request->op_case == WIRE__REQUEST__OP_FIND)
        return MAX(request->find->max_count, 1);
    return request->op_case == WIRE__REQUEST__OP_PEEK ? MAX(request->peek->max_count, 1) : SIZE_MAX;
}

static bool ids_fit(const Wire__Messages *messages)
{
    size_t runs = messages->n_id_counts;
    uint64_t total = 0;
    for (size_t i = 0; i < runs; i++)
        total += messages->id_counts[i];
    return messages->n_id_births == runs && messages->n_id_shifts == runs &&
           (runs == 0 || total == messages->n_seq_steps);
}

static bool messages_fit(const Wire__Messages *messages, size_t max_count)
{
    size_t count = messages->n_seq_steps;
    if (!messages->batch)
        return count == 0;
    return count <= max_count && ids_fit(messages) && batch_well_formed(messages->batch) &&
           messages->batch->n_body_sizes == count && messages->n_time_steps == count &&
           (messages->n_earlier_deliveries == 0 || messages->n_earlier_deliveries == count);
}

static bool export_fits(Wire__Export__Step step, const Wire__Response *response)
{
    if (step == WIRE__EXPORT__STEP__READ)
        return response->result_case == WIRE__RESPONSE__RESULT_EXPORTED &&
               response->exported->part && response->exported->next;
    return step != WIRE__EXPORT__STEP__CUT || response->result_case == WIRE__RESPONSE__RESULT_COUNT;
}

bool answer_fits(const Wire__Request *request, const Wire__Response *response)
{
    if (request->op_case == WIRE__REQUEST__OP_EXPORT_PARTITION)
        return export_fits(request->export_partition->step, response);
    Wire__Response__ResultCase expected = operation_of(request->op_case)->result;
    if (expected && response->result_case != expected)
        return false;
    if (expected == WIRE__RESPONSE__RESULT_QUEUE) {
        const Wire__Settings *settings = response->queue->settings;
        return settings && settings->partitions >= 1 && settings->partitions <= LIMIT_PARTITIONS;
    }
    if (expected == WIRE__RESPONSE__RESULT_FEED)
        return response->feed->mirror && (response->feed->kind_case != WIRE__FEED__KIND_MESSAGES ||
                                          response->feed->messages->stored);
    if (expected == WIRE__RESPONSE__RESULT_COPY)
        return response->copy->cursor;
    if (expected == WIRE__RESPONSE__RESULT_SESSION)
        return response->session != 0;
    if (expected == WIRE__RESPONSE__RESULT_MESSAGES)
        return messages_fit(response->messages, most_messages(request));
    return request->op_case != WIRE__REQUEST__OP_ENQUEUE ||
           enqueued_fits(response->enqueued, request->enqueue->n_body_sizes);
}
