#include "client/blocking/life.h"

#include "base/timing.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

enum {
    DRAINING_AT_EXIT = 1 << 30, /* in shardq_client.in_use, above the count of its users */
    LIST_WAIT_S = 1,
};

/* The handlers of fork() and exit() can reach nothing but static storage. */
static struct {
    pthread_once_t once, once_with_openssl;
    pthread_mutex_t lock;
    shardq_client *clients; /* those that this process has opened or used */
    atomic_uint forks;      /* between the first process and this one */
    _Atomic(pthread_t) exiting;
} process = {.once = PTHREAD_ONCE_INIT,
             .once_with_openssl = PTHREAD_ONCE_INIT,
             .lock = PTHREAD_MUTEX_INITIALIZER};

void life_name(char name[LIMIT_NAME_BYTES + 1])
{
    char host[LIMIT_NAME_BYTES - 12] = "";
    gethostname(host, sizeof(host) - 1);
    (void)snprintf(name, LIMIT_NAME_BYTES + 1, "%s:%d", host, (int)getpid());
}

uint64_t life_seed(const shardq_client *client)
{
    return sockets_now_ms() << 22 ^ (uint64_t)getpid() ^ (uintptr_t)client;
}

bool life_is_current(const shardq_client *client)
{
    return client->forks == process.forks;
}

static void adopt(shardq_client *client)
{
    pthread_mutex_lock(&process.lock);
    DL_APPEND(process.clients, client);
    pthread_mutex_unlock(&process.lock);
    client->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    client->forks = process.forks;
}

/* ---- Forks */

/* Another thread of the parent may have been changing the list, so the child starts its own. */
static void on_fork_in_child(void)
{
    process.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    process.clients = NULL;
    process.forks++;
}

/* The inherited wake_fd is left open: the child may have closed it and used its number again, and
 * unlike a socket it cannot be told from what has taken its place. */
static void renew_after_fork(shardq_client *client)
{
    client->in_use = 1;
    client->deadline_ms = client->notice_at_ms = 0;
    sockets_disown(&client->sockets);
    char name[LIMIT_NAME_BYTES + 1];
    life_name(name);
    if (client->session)
        client_session_disown(client->session, client->named ? NULL : name, life_seed(client));
    adopt(client);
    for (struct client_handle *handle = client->handles; handle; handle = handle->next)
        if (handle->kind->abandon(handle))
            client_failure_note(handle->kind->failure(handle), SHARDQ_OUTCOME_UNKNOWN,
                                "this handle had work under way at a fork, which is the parent "
                                "process's to finish; open another in the child");
}

/* ---- Calls. Only the exit can use a client at the same time as the thread that it belongs to. */

shardq_client *life_enter(shardq_client *client)
{
    if (!life_is_current(client)) {
        renew_after_fork(client);
        return client;
    }
    for (unsigned seen = client->in_use;;) {
        if (seen & DRAINING_AT_EXIT && !pthread_equal(process.exiting, pthread_self())) {
            sleep_ms(1);
            seen = client->in_use;
        } else if (atomic_compare_exchange_weak(&client->in_use, &seen, seen + 1)) {
            return client;
        }
    }
}

/* Nobody else writes the count while it is above 0, so a plain store will do. */
void life_leave(shardq_client *const *client)
{
    unsigned count = atomic_load_explicit(&(*client)->in_use, memory_order_relaxed);
    atomic_store_explicit(&(*client)->in_use, count - 1, memory_order_release);
}

/* ---- Handles */

void handle_attach(struct client_handle *handle, shardq_client *client,
                   const struct handle_kind *kind)
{
    CLIENT_IN_USE(client);
    handle->client = client;
    handle->kind = kind;
    DL_APPEND(client->handles, handle);
}

/* Returns whether it has failed, and if so says what that means. */
static bool drain_fails(struct client_handle *handle, struct client_failure *told)
{
    const struct client_failure *failure = handle->kind->drain ? handle->kind->drain(handle) : NULL;
    if (failure) {
        told->status = failure->status;
        (void)snprintf(told->error, sizeof(told->error), "%s: %.400s", handle->kind->lost,
                       failure->error);
    }
    return failure != NULL;
}

void handle_detach(struct client_handle *handle, bool drain)
{
    shardq_client *client = handle->client;
    if (!client)
        return;
    CLIENT_IN_USE(client);
    if (drain && drain_fails(handle, &client->last) && client->warned)
        client->warned(client->warned_context, client->last.error);
    handle->kind->abandon(handle);
    if (handle->kind->release)
        handle->kind->release(handle);
    DL_DELETE(client->handles, handle);
    handle->client = NULL;
}

/* ---- The exit */

/* The contexts of the callbacks may have ended with main(), and there is no caller to tell. */
static void drain_at_exit(shardq_client *client)
{
    client->silent = true;
    struct client_failure failure;
    for (struct client_handle *handle = client->handles; handle; handle = handle->next)
        if (drain_fails(handle, &failure))
            (void)fprintf(stderr, "libshardq: %s\n", failure.error);
    client->silent = false;
}

/* A client that is in a call is left alone, whether the call is another thread's, or exit() has
 * come from a callback or a signal handler within it. Such a handler may also hold the lock. */
static void on_exit_of_process(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += LIST_WAIT_S;
    if (pthread_mutex_timedlock(&process.lock, &until) != 0)
        return;
    process.exiting = pthread_self();
    for (shardq_client *client = process.clients; client; client = client->next) {
        if (atomic_compare_exchange_strong(&client->in_use, &(unsigned){0}, DRAINING_AT_EXIT)) {
            drain_at_exit(client);
            client->in_use = 0;
        }
    }
    pthread_mutex_unlock(&process.lock);
}

static void install_handlers(void)
{
    pthread_atfork(NULL, NULL, on_fork_in_child);
    (void)atexit(on_exit_of_process);
}

/* Handlers run in reverse order, so this one runs before the one that shuts OpenSSL down. */
static void install_handler_after_openssl(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
    (void)atexit(on_exit_of_process);
}

bool life_begin(shardq_client *client, bool uses_openssl)
{
    pthread_once(&process.once, install_handlers);
    if (uses_openssl)
        pthread_once(&process.once_with_openssl, install_handler_after_openssl);
    adopt(client);
    return client->wake_fd >= 0;
}

void life_end(shardq_client *client)
{
    CLIENT_IN_USE(client);
    while (client->handles)
        handle_detach(client->handles, true);
    pthread_mutex_lock(&process.lock);
    DL_DELETE(process.clients, client);
    pthread_mutex_unlock(&process.lock);
}
