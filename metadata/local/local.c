/* The standalone node's store. One thread runs all that is waiting in one commit, reads included,
 * so nothing is heard of before it is on disk. */
#include "metadata/local/table.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

struct local_store {
    struct metadata store;
    struct local_table *table;
    pthread_t thread;
    int wake_fd; /* an eventfd, by which the thread wakes the loop */
    struct event *woken;
    struct metadata_error failure; /* written once, before anything is in `failed` */

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t work_arrived;
    struct metadata_job *waiting;
    struct metadata_job *finished;
    struct metadata_job *failed;
    bool closing;
};

/* NULL when the store is closing. */
static struct metadata_job *await_work(struct local_store *local)
{
    struct metadata_job *work = NULL;
    pthread_mutex_lock(&local->lock);
    while (!local->waiting && !local->closing)
        pthread_cond_wait(&local->work_arrived, &local->lock);
    if (!local->closing) {
        work = local->waiting;
        local->waiting = NULL;
    }
    pthread_mutex_unlock(&local->lock);
    return work;
}

static void *run_commits(void *context)
{
    struct local_store *local = context;
    bool sound = true;
    for (struct metadata_job *work; (work = await_work(local));) {
        /* Nothing runs after a failure: a later fsync could succeed with the earlier pages lost. */
        sound = sound && local_table_run(local->table, work, &local->failure);
        struct metadata_job **results = sound ? &local->finished : &local->failed;
        pthread_mutex_lock(&local->lock);
        DL_CONCAT(*results, work);
        pthread_mutex_unlock(&local->lock);
        eventfd_write(local->wake_fd, 1);
    }
    return NULL;
}

static void note_puts(const struct metadata_job *job, struct item_list *puts)
{
    if (job->outcome != METADATA_DONE)
        return;
    for (size_t i = 0; i < job->request.write_count; i++) {
        const struct metadata_item *write = &job->request.writes[i];
        if (write->value.size)
            item_list_add(puts, slice_of_text(write->key), write->value, job->revision);
    }
}

static void deliver(evutil_socket_t wake_fd, short what, void *context)
{
    (void)what;
    struct local_store *local = context;
    eventfd_t rings;
    eventfd_read(wake_fd, &rings);

    pthread_mutex_lock(&local->lock);
    struct metadata_job *finished = local->finished, *failed = local->failed;
    local->finished = local->failed = NULL;
    pthread_mutex_unlock(&local->lock);

    struct item_list puts = {0};
    for (struct metadata_job *job = finished; job && local->store.listener.changed; job = job->next)
        note_puts(job, &puts);
    metadata_jobs_finish(&local->store, finished, NULL);
    metadata_jobs_finish(&local->store, failed, local->failure.text);
    VECTOR_EACH (item, &puts.list)
        local->store.listener.changed(local->store.listener.context, item);
    item_list_free(&puts);
}

static void local_take(struct metadata *store, struct metadata_job *job)
{
    struct local_store *local = (struct local_store *)store;
    pthread_mutex_lock(&local->lock);
    DL_APPEND(local->waiting, job);
    pthread_cond_signal(&local->work_arrived);
    pthread_mutex_unlock(&local->lock);
}

static void local_free(struct local_store *local)
{
    if (local->wake_fd >= 0)
        close(local->wake_fd);
    local_table_close(local->table);
    free(local);
}

static void local_close(struct metadata *store)
{
    struct local_store *local = (struct local_store *)store;
    pthread_mutex_lock(&local->lock);
    local->closing = true;
    pthread_cond_signal(&local->work_arrived);
    pthread_mutex_unlock(&local->lock);
    pthread_join(local->thread, NULL);

    metadata_jobs_free(local->waiting);
    metadata_jobs_free(local->finished);
    metadata_jobs_free(local->failed);
    event_free(local->woken);
    local_free(local);
}

struct metadata *metadata_open_local(struct event_base *base, const char *directory,
                                     const struct metadata_listener *listener,
                                     struct metadata_error *error)
{
    struct local_table *table = local_table_open(directory, error);
    if (!table)
        return NULL;
    struct local_store *local = NEW(struct local_store);
    *local = (struct local_store){.store = {*listener, local_take, local_close},
                                  .table = table,
                                  .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .work_arrived = PTHREAD_COND_INITIALIZER};
    int status =
        local->wake_fd < 0 ? errno : pthread_create(&local->thread, NULL, run_commits, local);
    if (status) {
        metadata_fail(error, "cannot start the metadata store: %s; raise the process's limits",
                      strerror(status));
        local_free(local);
        return NULL;
    }
    local->woken =
        memory_must(event_new(base, local->wake_fd, EV_READ | EV_PERSIST, deliver, local));
    event_add(local->woken, NULL);
    return &local->store;
}
