/* etcd, with a write-through copy on the node's own disk. The listener hears of a record only once
 * the copy has it durably, so whatever any node has acted on can be rebuilt from the nodes' disks.
 *
 * Requests go through loss_guard.h, so nothing is copied from an etcd that has lost records or
 * holds another cluster. Each new record in an answer is written to the copy, and the answer is
 * held until all writes so far are on disk. */
#include "base/invariant.h"
#include "metadata/copy/folders.h"
#include "metadata/copy/loss_guard.h"
#include "metadata/etcd/http_client.h"

#include <utlist.h>

#define DISK_HANGS \
    "this node's disk hangs: it has not stored the copy of etcd's records for a second"

enum {
    /* Waiting is counted in ticks, so that a pause of the whole process is not the disk's fault. */
    TICK_MS = 100,
    HUNG_TICKS = 10,
    MAX_HELD_HINT_BYTES = 8 << 20,
};

enum copy_state {
    COPY_WANTED,  /* there is no usable one, and etcd has yet to show the cluster */
    COPY_FILLING, /* a new one, which is not yet under the name of a complete one */
    COPY_COMPLETE,
    COPY_FAILED,    /* but it still has that name, so the listener must hear nothing */
    COPY_ABANDONED, /* until the next start */
};

struct write_through {
    struct metadata store;
    struct event_base *base;
    struct metadata_copy_config config;
    struct metadata *guard;
    struct metadata_job *asking;

    struct metadata *copy; /* NULL if none is open */
    enum copy_state state;
    struct metadata_error failure;   /* why the copy is wanted, or has failed */
    uint64_t listed_revision;        /* the copy has been given every write up to this one */
    struct copied_record *copied;    /* the later ones that it has been given, without values */
    path_list superseded;            /* the copies set aside that etcd is checked against */
    uint64_t writes, durable_writes; /* to the copy: submitted, and on disk */
    bool listed;                     /* the copy has been given all of etcd */
    uint64_t listed_at_write;

    struct metadata_job *held; /* results, and hints with ticket 0, in order of awaited_write */
    size_t held_hint_bytes;
    struct event *tick;
    uint64_t ticks;
    bool hung;
    struct metadata_job *unsent; /* what was submitted while the disk hangs */
};

static size_t hint_bytes(const struct metadata_job *hint)
{
    return sizeof *hint + METADATA_MAX_KEY_BYTES + hint->found.list.items->value.size;
}

static bool is_blocked(const struct write_through *self)
{
    return self->hung || self->state == COPY_FAILED;
}

static void fail_for_disk(struct write_through *self, struct metadata_job *list)
{
    struct metadata_error error = {DISK_HANGS};
    if (self->state == COPY_FAILED)
        metadata_fail(&error, "this node's disk has failed: %s", self->failure.text);
    metadata_jobs_report(&self->store, list,
                         (struct metadata_result){
                             .outcome = METADATA_UNKNOWN, .error = error.text, .disk_hung = true});
}

/* Passes on the results and hints whose records are on disk. While the disk hangs or has failed it
 * gives up the rest: a result then becomes unknown, and a hint is lost. */
static void release(struct write_through *self)
{
    const struct metadata_listener *listener = &self->store.listener;
    while (self->held && (self->held->awaited_write <= self->durable_writes || is_blocked(self))) {
        struct metadata_job *job = self->held;
        DL_DELETE(self->held, job);
        job->next = NULL;
        if (!job->request.ticket) {
            INVARIANT(self->held_hint_bytes >= hint_bytes(job));
            self->held_hint_bytes -= hint_bytes(job);
            if (!is_blocked(self))
                listener->changed(listener->context, job->found.list.items);
            metadata_jobs_free(job);
        } else if (is_blocked(self)) {
            fail_for_disk(self, job);
        } else {
            const char *refusal = loss_guard_write_refusal(self->guard);
            metadata_jobs_report(&self->store, job,
                                 (struct metadata_result){.error = refusal, .read_only = refusal});
        }
    }
}

static void start_ticking(struct write_through *self)
{
    if (!evtimer_pending(self->tick, NULL))
        timer_start_ms(self->tick, TICK_MS);
}

static void hold(struct write_through *self, struct metadata_job *job)
{
    job->awaited_write = self->writes;
    job->held_at_tick = self->ticks;
    DL_APPEND(self->held, job);
    release(self);
    if (self->held)
        start_ticking(self);
}

static void warn(const struct write_through *self, const char *what, const char *why)
{
    struct metadata_error warning;
    metadata_fail(&warning, "%s: %s", what, why);
    self->config.warn(self->store.listener.context, warning.text);
}

static void set_failed_copy_aside(struct write_through *self)
{
    if (copy_folders_set_aside(self->config.directory, &self->failure))
        self->state = COPY_ABANDONED;
    else
        start_ticking(self);
}

/* A node must be able to serve on a full disk, so it goes on without a copy that it cannot write.
 */
static void give_up_copy(struct write_through *self, const char *why)
{
    if (self->state == COPY_FAILED || self->state == COPY_ABANDONED)
        return;
    warn(self, "no copy of etcd's data is kept until the next start", why);
    self->state = COPY_FAILED;
    set_failed_copy_aside(self);
}

static void on_tick(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct write_through *self = context;
    self->ticks++;
    if (self->state == COPY_FAILED && self->ticks % HUNG_TICKS == 0)
        set_failed_copy_aside(self);
    self->hung |= self->held && self->ticks - self->held->held_at_tick > HUNG_TICKS;
    release(self);

    struct metadata_job *unsent = self->unsent, *job, *next;
    self->unsent = NULL;
    if (is_blocked(self)) {
        fail_for_disk(self, unsent);
    } else {
        DL_FOREACH_SAFE (unsent, job, next)
            self->store.take(&self->store, job);
    }
    if (self->held || is_blocked(self))
        start_ticking(self);
}

/* The guard has found all that the superseded copies hold in etcd, and this copy now has it too. */
static void complete_copy(struct write_through *self)
{
    INVARIANT(self->listed && self->durable_writes >= self->listed_at_write);
    struct metadata_error error;
    if (self->state == COPY_FILLING) {
        if (copy_folders_promote_new(self->config.directory, &error))
            self->state = COPY_COMPLETE;
        else
            give_up_copy(self, error.text);
    }
    if (self->state != COPY_COMPLETE)
        return;
    VECTOR_EACH (path, &self->superseded)
        copy_folders_delete(*path);
    path_list_free(&self->superseded);
}

static void on_copied(void *context, const struct metadata_result *result)
{
    struct write_through *self = context;
    if (result->outcome != METADATA_DONE)
        give_up_copy(self, result->error);
    INVARIANT(result->ticket <= self->writes);
    self->durable_writes = result->ticket;
    self->hung &= self->durable_writes < self->writes;
    if (self->listed && self->durable_writes >= self->listed_at_write)
        complete_copy(self);
    release(self);
}

static bool open_copy(struct write_through *self, const char *directory)
{
    struct metadata_listener listener = {self, on_copied, NULL};
    self->copy = metadata_open_local(self->base, directory, &listener, &self->failure);
    return self->copy;
}

/* Runs at the first record that must be copied, and not at the start. Until then the node has acted
 * on nothing new, so an unusable copy may keep the name of a complete one. */
static void begin_new_copy(struct write_through *self)
{
    INVARIANT(self->state == COPY_WANTED);
    if (self->config.cluster_id)
        warn(self, "making a new copy of etcd's data, and setting any old one aside",
             self->failure.text);
    copy_free(&self->copied);
    char *path = copy_folders_begin_new(self->config.directory);
    if (copy_folders_set_aside(self->config.directory, &self->failure) && open_copy(self, path))
        self->state = COPY_FILLING;
    else
        give_up_copy(self, self->failure.text);
    free(path);
}

static bool takes_records(const struct write_through *self)
{
    return self->state == COPY_FILLING || self->state == COPY_COMPLETE;
}

static void copy_record(struct write_through *self, const struct metadata_item *item,
                        uint64_t revision)
{
    const struct history *history = loss_guard_history(self->guard);
    if (!history->recognised || !item->value.size)
        return;
    if (self->state == COPY_WANTED)
        begin_new_copy(self);
    uint64_t rank = copy_rank(history->cluster.generation, revision);
    if (!takes_records(self) || revision <= self->listed_revision ||
        !copy_advance(&self->copied, item->key, rank))
        return;
    struct buffer stored = {0};
    copy_encode(&stored, rank, item->value);
    struct metadata_item write = {item->key, buffer_slice(&stored), 0};
    struct metadata_request request = {
        .ticket = ++self->writes, .op = METADATA_SWAP, .writes = &write, .write_count = 1};
    metadata_submit(self->copy, &request);
    buffer_free(&stored);
}

/* A new copy is complete once it has been given a listing of all of etcd. A node that had joined no
 * cluster has acted on nothing, so its copy needs no such listing. */
static void note_listed(struct write_through *self, const struct metadata_request *request)
{
    bool lists_all = request->op == METADATA_LIST && request->after_revision == 0;
    if (self->listed || self->state == COPY_WANTED ||
        !loss_guard_history(self->guard)->recognised || (self->config.cluster_id && !lists_all))
        return;
    self->listed = true;
    self->listed_at_write = self->writes;
    if (self->durable_writes == self->writes)
        complete_copy(self);
}

/* After listings without a gap between them, one revision stands for all the rows up to it. */
static void forget_listed(struct write_through *self, const struct metadata_job *job)
{
    const struct history *history = loss_guard_history(self->guard);
    if (job->request.op != METADATA_LIST || job->request.after_revision > self->listed_revision ||
        job->revision <= self->listed_revision || !history->recognised || !takes_records(self))
        return;
    self->listed_revision = job->revision;
    copy_forget(&self->copied, copy_rank(history->cluster.generation, job->revision), false);
}

static void on_answer(void *context, const struct metadata_result *result)
{
    struct write_through *self = context;
    struct metadata_job *job = (struct metadata_job *)(uintptr_t)result->ticket;
    const struct metadata_request *request = &job->request;
    DL_DELETE(self->asking, job);
    job->next = NULL;
    if (is_blocked(self)) {
        fail_for_disk(self, job);
        return;
    }
    if (result->outcome == METADATA_UNKNOWN) {
        metadata_jobs_report(&self->store, job, *result);
        return;
    }
    job->outcome = result->outcome;
    job->revision = result->revision;
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        item_list_add(&job->found, slice_of_text(item->key), item->value, item->revision);
        copy_record(self, item, item->revision);
    }
    for (size_t i = 0; i < request->write_count && result->outcome == METADATA_DONE; i++)
        copy_record(self, &request->writes[i], result->revision);
    note_listed(self, request);
    forget_listed(self, job);
    hold(self, job);
}

/* A hint that is dropped is not copied either, and a later listing brings its record. */
static void on_hint(void *context, const struct metadata_item *item)
{
    struct write_through *self = context;
    if (!self->listed || is_blocked(self) || self->held_hint_bytes > MAX_HELD_HINT_BYTES)
        return;
    struct metadata_job *hint = NEW(struct metadata_job);
    item_list_add(&hint->found, slice_of_text(item->key), item->value, item->revision);
    self->held_hint_bytes += hint_bytes(hint);
    copy_record(self, item, item->revision);
    hold(self, hint);
}

/* While the disk is at fault etcd is not asked. Otherwise the node could take partitions that it
 * cannot serve, since it would never hear the result. */
static void write_through_take(struct metadata *store, struct metadata_job *job)
{
    struct write_through *self = (struct write_through *)store;
    if (is_blocked(self)) {
        DL_APPEND(self->unsent, job);
        start_ticking(self);
        return;
    }
    struct metadata_request request = job->request;
    request.ticket = (uintptr_t)job;
    DL_APPEND(self->asking, job);
    metadata_submit(self->guard, &request);
}

static void write_through_close(struct metadata *store)
{
    struct write_through *self = (struct write_through *)store;
    metadata_close(self->guard);
    metadata_close(self->copy);
    metadata_jobs_free(self->asking);
    metadata_jobs_free(self->held);
    metadata_jobs_free(self->unsent);
    event_free(self->tick);
    copy_free(&self->copied);
    path_list_free(&self->superseded);
    free((char *)self->config.directory);
    free(self);
}

/* Opens the complete copy if there is one. Returns the ranks in all the node's copies. */
static struct copied_record *load_copies(struct write_through *self)
{
    const char *directory = self->config.directory;
    uint64_t cluster_id = self->config.cluster_id;
    struct copied_record *known = NULL;
    copy_folders_load_set_aside(&known, directory, cluster_id, &self->superseded);
    if (copy_folders_load_complete(&self->copied, directory, cluster_id, &self->failure) &&
        open_copy(self, directory))
        self->state = COPY_COMPLETE;
    for (struct copied_record *row = self->copied; row; row = row->hh.next) {
        copy_advance(&known, row->key, row->rank);
        buffer_free(&row->value);
    }
    return known;
}

struct metadata *metadata_open_copied(struct event_base *base,
                                      const struct metadata_etcd_config *etcd,
                                      const struct metadata_copy_config *copy,
                                      const struct metadata_listener *listener,
                                      struct metadata_error *error)
{
    struct write_through *self = NEW(struct write_through);
    *self = (struct write_through){.store = {*listener, write_through_take, write_through_close},
                                   .base = base,
                                   .config = *copy,
                                   .tick = memory_must(evtimer_new(base, on_tick, self))};
    self->config.directory = memory_must(strdup(copy->directory));
    struct copied_record *known = copy->cluster_id ? load_copies(self) : NULL;
    self->guard = loss_guard_open(base, etcd, copy->cluster_id, known,
                                  &(struct metadata_listener){self, on_answer, on_hint}, error);
    copy_free(&known);
    if (self->guard)
        return &self->store;
    write_through_close(&self->store);
    return NULL;
}
