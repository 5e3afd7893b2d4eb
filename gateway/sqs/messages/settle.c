/* DeleteMessage, ChangeMessageVisibility and their batches: acks, extensions and nacks. A receipt
 * handle is the native receipt, as text.
 *
 * On a standard queue any handle of a message will do, and on a FIFO queue only the latest. The
 * owner says which receipts did nothing, and each of those is an error. */
#include "gateway/sqs/messages/entries.h"

struct settling {
    shardq_receipt receipt;
    Wire__Settle__Action action;
    uint32_t duration_ms;
};

static bool read_receipt(struct sqs_job *job, struct batch_entry *entry)
{
    struct settling *settling = entry->state;
    struct slice handle;
    if (!sqs_read_text(job, entry->params, "ReceiptHandle", &handle, &entry->error))
        return false;
    char text[SHARDQ_RECEIPT_TEXT_BYTES] = "";
    if (handle.size < sizeof(text) && !memchr(handle.data, '\0', handle.size))
        memcpy(text, handle.data, handle.size);
    if (!shardq_receipt_parse(text, &settling->receipt))
        return ERROR_SET(&entry->error, &job->arena, ERROR_RECEIPT_HANDLE_IS_INVALID,
                         "\"%.*s\" is not a receipt handle.", QUOTED(handle));
    entry->call_key = (struct call_key){settling->receipt.partition_id, settling->receipt.group_id};
    return true;
}

static void read_visibility(struct sqs_job *job, struct batch_entry *entry)
{
    struct settling *settling = entry->state;
    struct bounds bounds = {"VisibilityTimeout", 0, SQS_VISIBILITY_SECONDS};
    struct slice given;
    uint64_t seconds = 0;
    if (!sqs_read_text(job, entry->params, bounds.name, &given, &entry->error) ||
        !sqs_read_number(job, entry->params, bounds, &seconds, &entry->error))
        return;
    settling->action = seconds ? WIRE__SETTLE__ACTION__EXTEND : WIRE__SETTLE__ACTION__NACK;
    settling->duration_ms = (uint32_t)seconds * 1000;
    entry->call_key.kind |= seconds << 32;
}

static size_t start_settle(struct sqs_job *job, struct batch_entry **members, size_t count)
{
    const struct settling *first = members[0]->state;
    uint64_t seqs[SQS_BATCH_ENTRIES], deliveries[SQS_BATCH_ENTRIES];
    for (size_t i = 0; i < count; i++) {
        const struct settling *settling = members[i]->state;
        seqs[i] = settling->receipt.seq;
        deliveries[i] = settling->receipt.delivery;
    }
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = first->action;
    settle.duration_ms = first->duration_ms;
    settle.any_delivery = true; /* An ordered queue goes by the latest receipt all the same. */
    settle.group_id = first->receipt.group_id;
    settle.seqs = seqs;
    settle.deliveries = deliveries;
    settle.n_seqs = settle.n_deliveries = count;
    Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
    request.partition = first->receipt.partition_id;
    return sqs_call(job, &request);
}

static void ack(struct sqs_job *job)
{
    if (!entries_read(job, sizeof(struct settling)))
        return;
    EACH_ENTRY (entry, job)
        read_receipt(job, entry);
    entries_start(job, start_settle);
}

static void change_visibility(struct sqs_job *job)
{
    if (!entries_read(job, sizeof(struct settling)))
        return;
    EACH_ENTRY (entry, job)
        if (read_receipt(job, entry))
            read_visibility(job, entry);
    entries_start(job, start_settle);
}

static bool was_stale(const struct client_answer *answer, const struct batch_entry *entry)
{
    const Wire__Settled *settled = answer->response->settled;
    for (size_t i = 0; i < settled->n_stale_indexes; i++)
        if (settled->stale_indexes[i] == entry->index)
            return true;
    return false;
}

/* An attempt whose answer was lost may be the very reason that the receipt is stale now. */
static void refuse_stale(struct sqs_job *job, struct batch_entry *entry, bool repeated)
{
    if (repeated) {
        ERROR_SET(&entry->error, &job->arena, ERROR_SERVICE_UNAVAILABLE,
                  OUTCOME_UNKNOWN_PREFACE "the first answer was lost, and the receipt handle has "
                                          "expired since.");
        return;
    }
    bool deleting = ((const struct settling *)entry->state)->action == WIRE__SETTLE__ACTION__ACK;
    /* Programs tell these cases from other invalid parameters by SQS's words for them. */
    const char *reason = deleting || job->settings.ordered
                             ? "The receipt handle has expired"
                             : "Message does not exist or is not available for visibility timeout "
                               "change";
    ERROR_SET(&entry->error, &job->arena, ERROR_INVALID_PARAMETER_VALUE,
              "Value %.*s for parameter ReceiptHandle is invalid. Reason: %s.",
              QUOTED(param_text(entry->params, "ReceiptHandle")), reason);
}

static void answer(struct sqs_job *job)
{
    EACH_ENTRY (entry, job) {
        const struct client_answer *settled =
            entry->started ? job_result(&job->core, entry->call)->answers : NULL;
        if (settled && was_stale(settled, entry))
            refuse_stale(job, entry, settled->repeated);
    }
    if (entries_check_calls(job))
        entries_write(job, NULL);
}

const struct action settle_actions[] = {
    {.name = "DeleteMessage", .steps = {FIND_QUEUE_STEPS, ack, answer}, .no_result = true},
    {.name = "DeleteMessageBatch", .steps = {FIND_QUEUE_STEPS, ack, answer}, .batch = true},
    {.name = "ChangeMessageVisibility",
     .steps = {FIND_QUEUE_STEPS, change_visibility, answer},
     .no_result = true},
    {.name = "ChangeMessageVisibilityBatch",
     .steps = {FIND_QUEUE_STEPS, change_visibility, answer},
     .batch = true},
    {0},
};
