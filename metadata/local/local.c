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
    int doorbell; /* an eventfd, by which the thread wakes the loop */
    struct event *rung;
    struct metadata_error failure; /* written once, before anything is in `failed` */

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t work_arrived;
    struct inquiry *waiting;
    struct inquiry *finished;
    struct inquiry *failed;
    bool closing;
};

/* NULL when the store is closing. */
static struct inquiry *await_work(struct local_store *local)
{
    struct inquiry *work = NULL;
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
    for (struct inquiry *work; (work = await_work(local));) {
        /* After a failed fsync the next can succeed, with the earlier pages lost. */
        sound = sound && local_table_run(local->table, work, &local->failure);
        struct inquiry **results = sound ? &local->finished : &local->failed;
        pthread_mutex_lock(&local->lock);
        DL_CONCAT(*results, work);
        pthread_mutex_unlock(&local->lock);
        eventfd_write(local->doorbell, 1);
    }
    return NULL;
}

static void note_puts(const struct inquiry *inquiry, struct item_list *puts)
{
    if (inquiry->outcome != METADATA_DONE)
        return;
    for (size_t i = 0; i < inquiry->request.write_count; i++) {
        const struct metadata_item *write = &inquiry->request.writes[i];
        if (write->value.size)
            item_list_add(puts, slice_of_text(write->key), write->value, inquiry->revision);
    }
}

static void deliver(evutil_socket_t doorbell, short what, void *context)
{
    (void)what;
    struct local_store *local = context;
    eventfd_t rings;
    eventfd_read(doorbell, &rings);

    pthread_mutex_lock(&local->lock);
    struct inquiry *finished = local->finished, *failed = local->failed;
    local->finished = local->failed = NULL;
    pthread_mutex_unlock(&local->lock);

    struct item_list puts = {0};
    const struct inquiry *inquiry;
    DL_FOREACH (finished, inquiry)
        note_puts(inquiry, &puts);
    inquiries_finish(&local->store, finished, NULL);
    inquiries_finish(&local->store, failed, local->failure.text);
    VECTOR_EACH (item, &puts.list)
        local->store.listener.changed(local->store.listener.context, item);
    item_list_free(&puts);
}

static void local_take(struct metadata *store, struct inquiry *inquiry)
{
    struct local_store *local = (struct local_store *)store;
    pthread_mutex_lock(&local->lock);
    DL_APPEND(local->waiting, inquiry);
    pthread_cond_signal(&local->work_arrived);
    pthread_mutex_unlock(&local->lock);
}

static void local_free(struct local_store *local)
{
    if (local->doorbell >= 0)
        close(local->doorbell);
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

    inquiries_free(local->waiting);
    inquiries_free(local->finished);
    inquiries_free(local->failed);
    event_free(local->rung);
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
                                  .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .work_arrived = PTHREAD_COND_INITIALIZER};
    int status =
        local->doorbell < 0 ? errno : pthread_create(&local->thread, NULL, run_commits, local);
    if (status) {
        metadata_fail(error, "cannot start the metadata store: %s; raise the process's limits",
                      strerror(status));
        local_free(local);
        return NULL;
    }
    local->rung =
        memory_must(event_new(base, local->doorbell, EV_READ | EV_PERSIST, deliver, local));
    event_add(local->rung, NULL);
    return &local->store;
}
