/* An import, from the client's side.
 *
 * A queue records which backup it comes from, and each partition how many parts it has. So a second
 * run of the same backup knows its own half-made queues from all others, and sends only the rest.
 */
#include "backup/archive.h"
#include "backup/job.h"
#include "backup/keepalive.h"
#include "backup/parallel_calls.h"
#include "proto/part.h"

struct imported_queue {
    struct queue_name name;
    bool chosen;
    enum {
        QUEUE_MISSING,
        QUEUE_FOREIGN, /* the name is taken by one that is not from this backup */
        QUEUE_FOREIGN_UNFINISHED,
        QUEUE_UNFINISHED,
        QUEUE_WHOLE,
    } state;
    uint64_t id; /* on the server, if it is from this backup */
    uint64_t messages;
};

struct importer {
    struct backup_job *job;
    struct archive_reader reader;
    struct imported_queue *queues; /* as in the reader */
    bool finishing;
    uint64_t parts_there; /* in the partition that is being read */
};

/* ---- The file */

static shardq_status refuse_file(const struct importer *self)
{
    if (self->job->client->interrupted)
        return backup_report_progress(self->job);
    return backup_fail(self->job, SHARDQ_INVALID, "%s %s", self->job->file_name,
                       self->reader.error);
}

static shardq_status open_file(struct importer *self)
{
    struct backup_job *job = self->job;
    struct archive_reader *reader = &self->reader;
    if (!archive_open(reader, job->file))
        return refuse_file(self);
    job->time_ms = reader->header->time_ms;
    job->messages_in_file = reader->header->messages;
    job->queues = job->messages = job->messages_passed = 0;
    self->queues = memory_zeroed(reader->queues.count + 1, sizeof(*self->queues));
    for (size_t i = 0; i < reader->queues.count; i++) {
        ProtobufCBinaryData name = reader->queues.items[i]->name;
        memcpy(self->queues[i].name.text, name.data, name.len);
        self->queues[i].chosen = !job->name_count;
    }
    for (size_t i = 0; i < job->name_count; i++) {
        size_t index = archive_find_queue(reader, slice_of_text(job->names[i]));
        if (index == reader->queues.count)
            return backup_fail(job, SHARDQ_NO_QUEUE, "%s has no queue %s", job->file_name,
                               job->names[i]);
        self->queues[index].chosen = true;
    }
    return SHARDQ_OK;
}

/* Reads to the end, and hands `take` the parts of the chosen queues, and NULL for a deleted one. */
static shardq_status read_file(struct importer *self,
                               shardq_status (*take)(struct importer *self, Wire__Part *part))
{
    struct backup_job *job = self->job;
    shardq_status status = SHARDQ_OK;
    enum archive_item item = ARCHIVE_PART;
    while (status == SHARDQ_OK && (item = archive_read(&self->reader)) != ARCHIVE_END) {
        if (item == ARCHIVE_REFUSED)
            return refuse_file(self);
        struct imported_queue *queue = &self->queues[self->reader.queue];
        Wire__Part *part = item == ARCHIVE_PART ? self->reader.part : NULL;
        if (take && queue->chosen && queue->state == QUEUE_UNFINISHED)
            status = take(self, part);
        size_t count = part ? part_message_count(part) : 0;
        queue->chosen &= part != NULL;
        queue->messages += count;
        job->messages_passed += count;
        job->bytes = self->reader.bytes;
        status = status == SHARDQ_OK ? backup_report_progress(job) : status;
    }
    job->bytes = self->reader.bytes;
    for (size_t i = 0; i < self->reader.queues.count; i++) {
        job->queues += self->queues[i].chosen;
        job->messages += self->queues[i].chosen ? self->queues[i].messages : 0;
    }
    return status;
}

/* ---- Queues */

static shardq_status for_each_queue(struct importer *self,
                                    struct client_call *(*start)(void *context, size_t index),
                                    shardq_status (*finish)(void *context, size_t index,
                                                            const struct client_result *result))
{
    return parallel_calls_run((struct parallel_calls){self->job->client, self, 0,
                                                      self->reader.queues.count, start, finish});
}

static shardq_status fail_queue(const struct importer *self, size_t index, shardq_status status,
                                const char *error)
{
    return backup_fail(self->job, status, "cannot import %s: %s", self->queues[index].name.text,
                       error);
}

static struct client_call *start_lookup(void *context, size_t index)
{
    struct importer *self = context;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = self->reader.queues.items[index]->name;
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    return parallel_calls_start(self->job->client, &request, NULL);
}

static shardq_status learn_queue(void *context, size_t index, const struct client_result *result)
{
    struct importer *self = context;
    struct imported_queue *queue = &self->queues[index];
    if (result->status != SHARDQ_OK)
        return fail_queue(self, index, result->status, result->error);
    const Wire__Queue *found = result->answers->response->queue;
    if (found->archive != self->reader.header->id) {
        queue->state = found->importing ? QUEUE_FOREIGN_UNFINISHED : QUEUE_FOREIGN;
    } else {
        queue->state = found->importing ? QUEUE_UNFINISHED : QUEUE_WHOLE;
        queue->id = found->id;
    }
    return backup_report_progress(self->job);
}

/* A queue that is not chosen is looked up only so that dead letters from it can name its new id. */
static shardq_status finish_lookup(void *context, size_t index, const struct client_result *result)
{
    const struct importer *self = context;
    if (result->status == SHARDQ_NO_QUEUE ||
        (result->status == SHARDQ_DENIED && !self->queues[index].chosen))
        return SHARDQ_OK;
    return learn_queue(context, index, result);
}

static bool any_unfinished(const struct importer *self)
{
    for (size_t i = 0; self->queues && i < self->reader.queues.count; i++)
        if (self->queues[i].chosen && self->queues[i].state == QUEUE_UNFINISHED)
            return true;
    return false;
}

/* An import never overwrites a queue. One that is wholly imported from this backup is accepted only
 * while another is unfinished, since this run then resumes the one that made them. */
static shardq_status check_names_are_free(const struct importer *self)
{
    bool resuming = any_unfinished(self);
    for (size_t i = 0; i < self->reader.queues.count; i++) {
        const struct imported_queue *queue = &self->queues[i];
        const char *why = NULL;
        if (queue->state == QUEUE_FOREIGN)
            why = "exists, and an import never overwrites one";
        else if (queue->state == QUEUE_FOREIGN_UNFINISHED)
            why = "is partly imported from another backup";
        else if (queue->state == QUEUE_WHOLE && !resuming)
            why = "exists, and was imported from this backup";
        if (why && queue->chosen)
            return backup_fail(self->job, SHARDQ_EXISTS,
                               "queue %s %s; delete it first, or choose other queues with --queue",
                               queue->name.text, why);
    }
    return SHARDQ_OK;
}

static struct client_call *start_import_queue(void *context, size_t index)
{
    struct importer *self = context;
    const struct imported_queue *queue = &self->queues[index];
    if (!queue->chosen || queue->state != (self->finishing ? QUEUE_UNFINISHED : QUEUE_MISSING))
        return NULL;
    Wire__Queue wanted = *self->reader.queues.items[index];
    wanted.archive = self->reader.header->id;
    Wire__ImportQueue import = WIRE__IMPORT_QUEUE__INIT;
    import.queue = &wanted;
    import.finish = self->finishing;
    Wire__Request request = REQUEST_OF(IMPORT_QUEUE, import_queue, &import);
    return parallel_calls_start(self->job->client, &request, NULL);
}

static void warn_of_missing_dead_letter_queues(const struct importer *self)
{
    for (size_t i = 0; i < self->reader.queues.count; i++) {
        ProtobufCBinaryData name = self->reader.queues.items[i]->settings->dead_letter;
        size_t index = archive_find_queue(&self->reader, binary_slice(name));
        if (self->queues[i].chosen && name.len && !self->queues[index].chosen &&
            self->queues[index].state == QUEUE_MISSING)
            backup_warn(self->job,
                        "the dead-letter queue of %s was not imported; its dead letters wait "
                        "unless a queue %.*s exists",
                        self->queues[i].name.text, (int)name.len, (const char *)name.data);
    }
}

/* ---- Parts */

/* A dead letter names its source partition by id, and a redrive goes by that. Imported queues have
 * new ids, so the origins are rewritten. */
static void repoint_origins(const struct importer *self, const Wire__Messages *messages)
{
    for (size_t i = 0; i < messages->n_origins; i++) {
        Wire__Origin *origin = messages->origins[i];
        size_t index = archive_find_queue(&self->reader, binary_slice(origin->queue));
        if (!self->queues[index].id)
            continue;
        const Wire__Queue *source = self->reader.queues.items[index];
        if (origin->partition - source->id < source->settings->partitions)
            origin->partition += self->queues[index].id - source->id;
    }
}

static shardq_status send_part(struct importer *self, Wire__Part *part)
{
    const struct archive_reader *reader = &self->reader;
    shardq_client *client = self->job->client;
    const char *name = self->queues[reader->queue].name.text;
    if (!part)
        return shardq_queue_delete(client, name);
    if (reader->number > 1 && reader->number <= self->parts_there)
        return SHARDQ_OK;
    if (part_message_count(part))
        repoint_origins(self, part->messages->messages);
    Wire__Import import = WIRE__IMPORT__INIT;
    import.archive = reader->header->id;
    import.number = reader->number;
    import.part = part;
    Wire__Request request = REQUEST_OF(IMPORT_PARTITION, import_partition, &import);
    struct client_request where = {
        .request = &request, .queue = name, .pinned = true, .partition = reader->partition};
    struct result_memory memory = {0};
    const struct client_result *result = NULL;
    shardq_status status = client_run(client, where, &memory, &result);
    if (status == SHARDQ_OK)
        self->parts_there = result->answers->response->count;
    else
        fail_queue(self, reader->queue, status, shardq_error(client));
    result_memory_free(&memory);
    return status;
}

static shardq_status import_file(struct importer *self)
{
    shardq_status status = for_each_queue(self, start_lookup, finish_lookup);
    if (status == SHARDQ_OK)
        status = check_names_are_free(self);
    if (status == SHARDQ_OK)
        status = for_each_queue(self, start_import_queue, learn_queue);
    if (status == SHARDQ_OK)
        status = read_file(self, send_part);
    self->finishing = true;
    if (status == SHARDQ_OK)
        status = for_each_queue(self, start_import_queue, learn_queue);
    if (status == SHARDQ_OK)
        warn_of_missing_dead_letter_queues(self);
    return status;
}

shardq_status backup_import(struct backup_job *job, bool only_check)
{
    struct importer self = {.job = job};
    shardq_status status = open_file(&self);
    if (status == SHARDQ_OK)
        status = only_check ? read_file(&self, NULL) : import_file(&self);
    job->left_unfinished = any_unfinished(&self);
    archive_reader_free(&self.reader);
    free(self.queues);
    return status;
}
