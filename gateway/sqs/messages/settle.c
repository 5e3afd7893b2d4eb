/* DeleteMessage, ChangeMessageVisibility and their batches: acks, extensions and nacks. A receipt
 * handle is the native receipt, as text. */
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

/* As in SQS, deleting by an old handle succeeds and may do nothing. */
static void answer_acked(struct sqs_job *job)
{
    if (entries_check_calls(job))
        entries_write(job, NULL);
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

static bool was_stale(const struct sqs_job *job, const struct batch_entry *entry)
{
    const Wire__Settled *settled = job_result(&job->core, entry->call)->answers->response->settled;
    for (size_t i = 0; i < settled->n_stale_indexes; i++)
        if (settled->stale_indexes[i] == entry->index)
            return true;
    return false;
}

static void answer_changed(struct sqs_job *job)
{
    if (!entries_check_calls(job))
        return;
    EACH_ENTRY (entry, job)
        if (!entry->error.code && was_stale(job, entry))
            ERROR_SET(&entry->error, &job->arena, ERROR_MESSAGE_NOT_INFLIGHT,
                      "The message is not in flight under this receipt handle: it was deleted, or "
                      "its visibility timeout has run out.");
    entries_write(job, NULL);
}

/* These need none of the queue's settings. They find the queue first so that a missing queue is
 * reported before a bad handle. */
const struct action settle_actions[] = {
    {.name = "DeleteMessage", .steps = {FIND_QUEUE_STEPS, ack, answer_acked}, .no_result = true},
    {.name = "DeleteMessageBatch", .steps = {FIND_QUEUE_STEPS, ack, answer_acked}, .batch = true},
    {.name = "ChangeMessageVisibility",
     .steps = {FIND_QUEUE_STEPS, change_visibility, answer_changed},
     .no_result = true},
    {.name = "ChangeMessageVisibilityBatch",
     .steps = {FIND_QUEUE_STEPS, change_visibility, answer_changed},
     .batch = true},
    {0},
};
