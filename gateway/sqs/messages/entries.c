#include "gateway/sqs/messages/entries.h"

enum {
    ID_BYTES = 80
};

static bool check_batch(struct sqs_job *job, const struct param *list)
{
    if (!list || !list->count)
        return JOB_FAIL(job, ERROR_EMPTY_BATCH_REQUEST, "A batch must have at least one entry.");
    if (list->count > SQS_BATCH_ENTRIES)
        return JOB_FAIL(job, ERROR_TOO_MANY_ENTRIES,
                        "A batch may have at most %d entries, and this one has %u.",
                        SQS_BATCH_ENTRIES, list->count);
    struct slice ids[SQS_BATCH_ENTRIES];
    size_t count = 0;
    for (const struct param *member = list->first; member; member = member->next) {
        struct slice id = param_text(member, "Id");
        if (!id.size || id.size > ID_BYTES || !text_is_word(id, "-_"))
            return JOB_FAIL(job, ERROR_INVALID_BATCH_ENTRY_ID,
                            "A batch entry's Id must be 1 to %d letters, digits, hyphens and "
                            "underscores.",
                            ID_BYTES);
        for (size_t i = 0; i < count; i++)
            if (slice_equal(id, ids[i]))
                return JOB_FAIL(job, ERROR_BATCH_ENTRY_IDS_NOT_DISTINCT, "Id %.*s repeated.",
                                QUOTED(id));
        ids[count++] = id;
    }
    return true;
}

struct batch_entries *entries_read(struct sqs_job *job, size_t state_size)
{
    const struct param *list = param_find(&job->params.root, "Entries");
    if (job->action->batch && !check_batch(job, list))
        return NULL;
    struct batch_entries *entries = job->state = sqs_allocate(job, sizeof(*entries));
    entries->count = job->action->batch ? list->count : 1;
    uint8_t *states = sqs_allocate(job, entries->count * state_size);
    const struct param *member = job->action->batch ? list->first : &job->params.root;
    for (size_t i = 0; i < entries->count; i++, member = member->next)
        entries->items[i] =
            (struct batch_entry){.params = member, .state = states + i * state_size};
    return entries;
}

void entries_start(struct sqs_job *job,
                   size_t (*start)(struct sqs_job *job, struct batch_entry **members, size_t count))
{
    for (;;) {
        struct batch_entry *members[SQS_BATCH_ENTRIES];
        size_t count = 0;
        EACH_ENTRY (entry, job)
            if (!entry->error.code && !entry->started &&
                (!count || (entry->call_key.partition == members[0]->call_key.partition &&
                            entry->call_key.kind == members[0]->call_key.kind)))
                members[count++] = entry;
        if (!count)
            break;
        size_t call = start(job, members, count);
        for (size_t i = 0; i < count; i++) {
            members[i]->started = true;
            members[i]->call = call;
            members[i]->index = i;
        }
    }
    job_tolerate_failures(&job->core);
}

static bool may_have_run(const struct sqs_error *error)
{
    return error_names(error->code).status >= 500;
}

bool entries_check_calls(struct sqs_job *job)
{
    /* SDKs retry a request that fails, but never a single entry. So if no entry has succeeded, a
     * failed call fails the whole request. A status of 4xx would say that no entry took effect, so
     * an error that leaves that open goes before any other. */
    struct sqs_error shared = {0};
    bool any_done = false;
    EACH_ENTRY (entry, job) {
        const struct client_result *result =
            entry->started ? job_result(&job->core, entry->call) : NULL;
        bool failed = result && result->status != SHARDQ_OK;
        if (failed)
            entry->error = sqs_error_of(job, result);
        if (may_have_run(&entry->error) ||
            (failed && result->status != SHARDQ_STALE && !shared.code))
            shared = entry->error;
        any_done |= !entry->error.code;
    }
    if (!any_done)
        job->error = shared;
    return !job->error.code;
}

static void write_failure(struct sqs_job *job, const struct batch_entry *entry)
{
    struct error_names names = error_names(entry->error.code);
    writer_literal(job->writer, "SenderFault", names.status < 500 ? TEXT("true") : TEXT("false"));
    writer_text(job->writer, "Code", slice_of_text(names.code));
    writer_text(job->writer, "Message", entry->error.message);
}

static void write_list(struct sqs_job *job, struct collection_names names, bool failed,
                       void (*write)(struct sqs_job *job, const struct batch_entry *entry))
{
    writer_open_collection(job->writer, names);
    EACH_ENTRY (entry, job) {
        if ((entry->error.code != ERROR_NONE) != failed)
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
                   void (*write)(struct sqs_job *job, const struct batch_entry *entry))
{
    const struct batch_entry *first = ((struct batch_entries *)job->state)->items;
    if (!job->action->batch) {
        job->error = first->error;
        if (write && !job->error.code)
            write(job, first);
        return;
    }
    const char *element =
        (const char *)text_format(&job->arena, "%sResultEntry", job->action->name).data;
    write_list(job, (struct collection_names){"Successful", element, NULL, true}, false, write);
    write_list(job, (struct collection_names){"Failed", "BatchResultErrorEntry", NULL, false}, true,
               write_failure);
}
