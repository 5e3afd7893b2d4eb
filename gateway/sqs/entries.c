#include "gateway/sqs/entries.h"

enum {
    ID_BYTES = 80
};

static bool check_batch(struct sqs_job *job, const struct param *list)
{
    if (!list || !list->count)
        return JOB_FAIL(job, FAULT_EMPTY_BATCH_REQUEST, "A batch must have at least one entry.");
    if (list->count > SQS_BATCH_ENTRIES)
        return JOB_FAIL(job, FAULT_TOO_MANY_ENTRIES,
                        "A batch may have at most %d entries, and this one has %u.",
                        SQS_BATCH_ENTRIES, list->count);
    struct slice ids[SQS_BATCH_ENTRIES];
    size_t count = 0;
    for (const struct param *member = list->first; member; member = member->next) {
        struct slice id = param_text(member, "Id");
        if (!id.size || id.size > ID_BYTES || !text_is_word(id, "-_"))
            return JOB_FAIL(job, FAULT_INVALID_BATCH_ENTRY_ID,
                            "A batch entry's Id must be 1 to %d letters, digits, hyphens and "
                            "underscores.",
                            ID_BYTES);
        for (size_t i = 0; i < count; i++)
            if (slice_equal(id, ids[i]))
                return JOB_FAIL(job, FAULT_BATCH_ENTRY_IDS_NOT_DISTINCT, "Id %.*s repeated.",
                                QUOTED(id));
        ids[count++] = id;
    }
    return true;
}

struct entries *entries_read(struct sqs_job *job, size_t state_size)
{
    const struct param *list = param_find(&job->params.root, "Entries");
    if (job->action->batch && !check_batch(job, list))
        return NULL;
    struct entries *entries = job->state = sqs_allocate(job, sizeof(*entries));
    entries->count = job->action->batch ? list->count : 1;
    uint8_t *states = sqs_allocate(job, entries->count * state_size);
    const struct param *member = job->action->batch ? list->first : &job->params.root;
    for (size_t i = 0; i < entries->count; i++, member = member->next)
        entries->items[i] = (struct entry){.params = member, .state = states + i * state_size};
    return entries;
}

void entries_start(struct sqs_job *job,
                   size_t (*start)(struct sqs_job *job, struct entry **lot, size_t count))
{
    for (;;) {
        struct entry *lot[SQS_BATCH_ENTRIES];
        size_t count = 0;
        EACH_ENTRY(entry, job)
        if (!entry->fault.code && !entry->started &&
            (!count || (entry->lot.partition == lot[0]->lot.partition &&
                        entry->lot.kind == lot[0]->lot.kind)))
            lot[count++] = entry;
        if (!count)
            break;
        size_t call = start(job, lot, count);
        for (size_t i = 0; i < count; i++) {
            lot[i]->started = true;
            lot[i]->call = call;
            lot[i]->index = i;
        }
    }
    job_tolerate_failures(&job->core);
}

bool entries_judge(struct sqs_job *job)
{
    /* SDKs retry a request that fails, but not an entry. */
    struct fault shared = {0};
    bool any_done = false;
    EACH_ENTRY(entry, job)
    {
        const struct client_result *result =
            entry->started ? job_result(&job->core, entry->call) : NULL;
        if (result && result->status != SHARDQ_OK)
            entry->fault = sqs_error_of(job, result);
        if (result && result->status != SHARDQ_OK && result->status != SHARDQ_STALE)
            shared = entry->fault;
        any_done |= !entry->fault.code;
    }
    if (!any_done)
        job->fault = shared;
    return !job->fault.code;
}

static void write_failure(struct sqs_job *job, const struct entry *entry)
{
    struct fault_names names = fault_names(entry->fault.code);
    writer_literal(job->writer, "SenderFault", names.status < 500 ? TEXT("true") : TEXT("false"));
    writer_text(job->writer, "Code", slice_of_text(names.code));
    writer_text(job->writer, "Message", entry->fault.message);
}

static void write_list(struct sqs_job *job, struct collection_names names, bool failed,
                       void (*write)(struct sqs_job *job, const struct entry *entry))
{
    writer_open_collection(job->writer, names);
    EACH_ENTRY(entry, job)
    {
        if ((entry->fault.code != FAULT_NONE) != failed)
            continue;
        writer_open_member(job->writer, (struct slice){0});
        writer_text(job->writer, "Id", param_text(entry->params, "Id"));
        if (write)
            write(job, entry);
        writer_close(job->writer);
    }
    writer_close(job->writer);
}

void entries_write(struct sqs_job *job,
                   void (*write)(struct sqs_job *job, const struct entry *entry))
{
    const struct entry *first = ((struct entries *)job->state)->items;
    if (!job->action->batch) {
        job->fault = first->fault;
        if (write && !job->fault.code)
            write(job, first);
        return;
    }
    const char *element =
        (const char *)text_format(&job->arena, "%sResultEntry", job->action->name).data;
    write_list(job, (struct collection_names){"Successful", element, NULL, true}, false, write);
    write_list(job, (struct collection_names){"Failed", "BatchResultErrorEntry", NULL, true}, true,
               write_failure);
}
