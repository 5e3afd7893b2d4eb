/* An export, from the client's side.
 *
 * Every partition is cut, which fixes the state that it will export, before any is read. Transfers
 * of dead letters are held from before the first cut until after the last, so each dead letter is
 * in exactly one queue of the backup. */
#include "backup/archive.h"
#include "backup/job.h"
#include "backup/keepalive.h"
#include "backup/parallel_calls.h"
#include "base/timing.h"
#include "proto/part.h"

#include <errno.h>
#include <sys/random.h>

struct exported_queue {
    uint64_t id; /* 0 until it has begun */
    uint64_t messages;
    uint32_t partitions;
    struct buffer record; /* encoded; empty if the queue is left out */
    bool deleted;
};

struct exporter {
    struct backup_job *job;
    struct archive_writer writer;
    struct keepalive keepalive;
    Wire__Export asked;
    VECTOR(struct queue_name) names;
    struct exported_queue *queues; /* one for each name */
};

/* ---- Choosing queues */

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void add_name(struct exporter *self, const char *text)
{
    struct queue_name name;
    (void)snprintf(name.text, sizeof(name.text), "%s", text);
    VECTOR_PUSH(&self->names, name);
}

static shardq_status choose_all(struct exporter *self)
{
    const shardq_queue *queues = NULL;
    size_t count = 0;
    shardq_status status = shardq_queue_list(self->job->client, NULL, &queues, &count);
    for (size_t i = 0; i < count; i++)
        if (queues[i].importing)
            backup_warn(self->job, "queue %s is not wholly imported, and is left out",
                        queues[i].name);
        else
            add_name(self, queues[i].name);
    return status;
}

static shardq_status choose_named(struct exporter *self)
{
    const struct backup_job *job = self->job;
    for (size_t i = 0; i < job->name_count; i++) {
        if (!name_valid((const uint8_t *)job->names[i], strlen(job->names[i])))
            return backup_fail(job, SHARDQ_INVALID, "a queue's name must be " NAME_RULE);
        add_name(self, job->names[i]);
    }
    return SHARDQ_OK;
}

static shardq_status choose_queues(struct exporter *self)
{
    shardq_status status = self->job->name_count ? choose_named(self) : choose_all(self);
    struct queue_name *names = self->names.items;
    if (self->names.count)
        qsort(names, self->names.count, sizeof(*names), by_text);
    for (size_t i = self->names.count; i-- > 1;)
        if (by_text(&names[i - 1], &names[i]) == 0)
            VECTOR_REMOVE(&self->names, i, 1);
    self->queues = memory_zeroed(self->names.count + 1, sizeof(*self->queues));
    return status;
}

/* ---- Steps for every queue */

/* Decides what a call's result means for the export. On a busy server queues come and go, so an
 * export of all queues leaves out one that is deleted meanwhile. If the user named it, it fails. */
static shardq_status check_result(struct exporter *self, size_t index,
                                  const struct client_result *result)
{
    struct exported_queue *queue = &self->queues[index];
    const char *name = self->names.items[index].text;
    bool replaced = queue->id && result->queue_id && result->queue_id != queue->id;
    bool gone = replaced || result->status == SHARDQ_NO_QUEUE;
    if (gone && !self->job->name_count) {
        backup_warn(self->job, "queue %s was deleted during the export, and is left out", name);
        queue->deleted = true;
    } else if (gone && queue->id) {
        return backup_fail(self->job, SHARDQ_NO_QUEUE, "queue %s was deleted during the export",
                           name);
    } else if (result->status != SHARDQ_OK) {
        return backup_fail(self->job, result->status, "cannot export %s: %s", name, result->error);
    }
    return backup_report_progress(self->job);
}

static struct client_call *start_step(void *context, size_t index)
{
    struct exporter *self = context;
    Wire__Request request = REQUEST_OF(EXPORT_PARTITION, export_partition, &self->asked);
    return self->queues[index].deleted
               ? NULL
               : parallel_calls_start(self->job->client, &request, self->names.items[index].text);
}

static shardq_status finish_step(void *context, size_t index, const struct client_result *result)
{
    struct exporter *self = context;
    struct exported_queue *queue = &self->queues[index];
    shardq_status status = check_result(self, index, result);
    queue->id = result->queue_id;
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
        if (self->asked.step == WIRE__EXPORT__STEP__CUT)
            queue->messages += answer->response->count;
    return status;
}

static shardq_status run_step(struct exporter *self, Wire__Export__Step step)
{
    self->asked.step = step;
    return parallel_calls_run((struct parallel_calls){self->job->client, self, 0, self->names.count,
                                                      start_step, finish_step});
}

static struct client_call *start_lookup(void *context, size_t index)
{
    struct exporter *self = context;
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(self->names.items[index].text);
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    return self->queues[index].deleted ? NULL
                                       : parallel_calls_start(self->job->client, &request, NULL);
}

static shardq_status finish_lookup(void *context, size_t index, const struct client_result *result)
{
    struct exporter *self = context;
    struct exported_queue *queue = &self->queues[index];
    shardq_status status = check_result(self, index, result);
    if (status != SHARDQ_OK || queue->deleted)
        return status;
    Wire__Queue found = *result->answers->response->queue;
    found.n_routes = 0;
    found.archive = 0;
    found.copy = NULL;
    Wire__ArchiveRecord record = WIRE__ARCHIVE_RECORD__INIT;
    record.kind_case = WIRE__ARCHIVE_RECORD__KIND_QUEUE;
    record.queue = &found;
    binary_encode(&queue->record, &record.base);
    queue->partitions = found.settings->partitions;
    self->job->queues++;
    self->job->messages_in_file += queue->messages;
    return SHARDQ_OK;
}

/* The groups are read after the cut. One that is new has no progress in it, and so starts at the
 * oldest stored message, as it did here. */
static shardq_status cut_all(struct exporter *self)
{
    self->asked.hold_moves = self->names.count > 1;
    shardq_status status = run_step(self, WIRE__EXPORT__STEP__BEGIN);
    self->job->time_ms = clock_ms(CLOCK_REALTIME);
    if (status == SHARDQ_OK)
        status = run_step(self, WIRE__EXPORT__STEP__CUT);
    if (status == SHARDQ_OK && self->asked.hold_moves)
        status = run_step(self, WIRE__EXPORT__STEP__RESUME);
    if (status == SHARDQ_OK)
        status = parallel_calls_run((struct parallel_calls){
            self->job->client, self, 0, self->names.count, start_lookup, finish_lookup});
    return status;
}

static shardq_status finish_end(void *context, size_t index, const struct client_result *result)
{
    (void)context;
    (void)index;
    return result->status == SHARDQ_UNAVAILABLE ? result->status : SHARDQ_OK;
}

/* Ends the export on the queues before `end`. An owner that this does not reach ends it by itself,
 * once the keepalives stop. */
static void end_exports(struct exporter *self, size_t end)
{
    self->asked.step = WIRE__EXPORT__STEP__END;
    parallel_calls_run((struct parallel_calls){self->job->client, self, self->keepalive.finished,
                                               end, start_step, finish_end});
    self->keepalive.finished = end;
}

/* ---- The file */

static shardq_status check_written(struct exporter *self, bool written)
{
    struct backup_job *job = self->job;
    job->bytes = self->writer.bytes;
    if (written || job->client->interrupted)
        return backup_report_progress(job);
    return backup_fail(job, SHARDQ_UNAVAILABLE, "cannot write to %s: %s", job->file_name,
                       strerror(errno));
}

static shardq_status write_record(struct exporter *self, Wire__ArchiveRecord__KindCase kind,
                                  void *contents)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__ArchiveRecord record = WIRE__ARCHIVE_RECORD__INIT;
    record.kind_case = kind;
    record.end = contents ? contents : &empty; /* the kinds share one pointer */
    return check_written(self, archive_write(&self->writer, &record));
}

static shardq_status write_opening(struct exporter *self)
{
    Wire__ArchiveHeader header = WIRE__ARCHIVE_HEADER__INIT;
    header.id = self->asked.id;
    header.time_ms = self->job->time_ms;
    header.software = binary_of_text("shardq " SHARDQ_VERSION);
    header.queues = (uint32_t)self->job->queues;
    header.messages = self->job->messages_in_file;
    shardq_status status = write_record(self, WIRE__ARCHIVE_RECORD__KIND_HEADER, &header);
    for (size_t i = 0; i < self->names.count && status == SHARDQ_OK; i++)
        if (self->queues[i].record.size)
            status = check_written(
                self, archive_write_encoded(&self->writer, buffer_slice(&self->queues[i].record)));
    return status;
}

/* A backup that an import would refuse must fail now, while there is time to take another. */
static shardq_status write_part(struct exporter *self, Wire__Part *part, uint64_t through)
{
    const char *error = part_check(part, through);
    if (error)
        return backup_fail(self->job, SHARDQ_UNSUPPORTED,
                           "the server sent what this client cannot back up (%s); check that their "
                           "versions match",
                           error);
    self->job->messages_passed += part_message_count(part);
    return write_record(self, WIRE__ARCHIVE_RECORD__KIND_PART, part);
}

static shardq_status write_partition(struct exporter *self, size_t index, uint32_t partition)
{
    shardq_client *client = self->job->client;
    Wire__Export read = self->asked;
    read.step = WIRE__EXPORT__STEP__READ;
    Wire__Request request = REQUEST_OF(EXPORT_PARTITION, export_partition, &read);
    struct client_request where = {.request = &request,
                                   .queue = self->names.items[index].text,
                                   .pinned = true,
                                   .partition = partition};
    struct client_call *next = memory_must(client_start(client, &where));
    shardq_status status = SHARDQ_OK;
    for (uint64_t through = 0; next && status == SHARDQ_OK;) {
        struct client_call *call = next;
        const struct client_result *result = client_finish(client, call);
        next = NULL;
        status = check_result(self, index, result);
        if (status == SHARDQ_OK && !self->queues[index].deleted) {
            const Wire__Exported *exported = result->answers->response->exported;
            read.cursor = exported->next;
            /* The owner gathers the next part while this one is written. */
            if (exported->part->kind_case != WIRE__PART__KIND_END) {
                next = memory_must(client_start(client, &where));
                client_turn(client, false, -1);
            }
            status = write_part(self, exported->part, through);
            through = exported->next->through;
        }
        client_call_free(call);
    }
    client_call_free(next);
    return status;
}

static shardq_status write_queue(struct exporter *self, size_t index)
{
    const struct exported_queue *queue = &self->queues[index];
    shardq_status status = SHARDQ_OK;
    for (uint32_t i = 0; i < queue->partitions && status == SHARDQ_OK && !queue->deleted; i++)
        status = write_partition(self, index, i);
    if (status != SHARDQ_OK)
        return status;
    end_exports(self, index + 1);
    if (queue->deleted) {
        self->job->queues--;
        return write_record(self, WIRE__ARCHIVE_RECORD__KIND_DELETED, NULL);
    }
    self->job->messages += queue->messages;
    return SHARDQ_OK;
}

static shardq_status write_all(struct exporter *self)
{
    shardq_status status = cut_all(self);
    if (status == SHARDQ_OK)
        status = write_opening(self);
    for (size_t i = 0; i < self->names.count && status == SHARDQ_OK; i++)
        if (self->queues[i].record.size)
            status = write_queue(self, i);
    if (status == SHARDQ_OK)
        status = write_record(self, WIRE__ARCHIVE_RECORD__KIND_END, NULL);
    return status == SHARDQ_OK ? check_written(self, fflush(self->job->file) == 0) : status;
}

static shardq_status write_with_keepalive(struct exporter *self)
{
    struct keepalive *keepalive = &self->keepalive;
    keepalive->export_id = self->asked.id;
    keepalive->timeout_ms = self->asked.patience_ms;
    keepalive->names = self->names.items;
    keepalive->count = self->names.count;
    int error = keepalive_start(keepalive);
    if (error)
        return backup_fail(self->job, SHARDQ_UNAVAILABLE, "cannot start a thread: %s",
                           strerror(error));
    shardq_status status = write_all(self);
    keepalive_stop(keepalive);
    if (status != SHARDQ_OK) {
        shardq_interrupt(self->job->client); /* which shortens its timeout */
        end_exports(self, self->names.count);
    }
    return status;
}

shardq_status backup_export(struct backup_job *job, shardq_client *keepalive)
{
    struct exporter self = {.job = job,
                            .writer.file = job->file,
                            .keepalive.client = keepalive,
                            .asked = WIRE__EXPORT__INIT};
    if (getentropy(&self.asked.id, sizeof(self.asked.id)) != 0)
        return backup_fail(job, SHARDQ_UNAVAILABLE, "no random numbers: %s", strerror(errno));
    self.asked.id |= 1;
    /* The timeout is at least twice the protocol's minimum, so that each round of keepalives has
     * half a second in which to be answered. */
    self.asked.patience_ms =
        MIN(MAX(job->client->timeout_ms, 2 * EXPORT_TIMEOUT_LEAST_MS), EXPORT_TIMEOUT_MOST_MS);
    shardq_status status = choose_queues(&self);
    if (status == SHARDQ_OK)
        status = write_with_keepalive(&self);
    for (size_t i = 0; i < self.names.count; i++)
        buffer_free(&self.queues[i].record);
    free(self.queues);
    VECTOR_FREE(&self.names);
    return status;
}
