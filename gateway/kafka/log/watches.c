#include "gateway/kafka/log/watches.h"

#include "gateway/kafka/topics.h"

enum {
    WATCH_MS = 10000,
    WATCH_BYTES = 2048, /* about what its job and its call take */
};

struct watch_key {
    struct native_name queue;
    int32_t partition;
};

/* The state of a background job, which ends when its read does. */
struct watch {
    struct watch_key key;
    UT_hash_handle hh;
    struct watches *watches;
    struct kafka_job *job;
    uint64_t oldest_stored;
    Wire__Read read;
    Wire__Request request;
};

struct watches {
    struct watch *all;
    struct kafka_job *fetch;
    bool ended;
};

static const struct kafka_extension watch_count = {.size = sizeof(size_t)};

static void cancel_all(void *state)
{
    struct watches *watches = state;
    while (watches->all)
        job_cancel(&watches->all->job->core);
}

static const struct kafka_extension extension = {sizeof(struct watches), cancel_all};

/* Whatever the read has found, the fetch finds it out with a read of its own. */
static void wake_fetch(struct kafka_job *job)
{
    const struct watch *watch = job->state;
    watch->watches->ended = true;
    if (watch->watches->fetch)
        job_wake(&watch->watches->fetch->core);
}

static void await_message(struct kafka_job *job)
{
    struct watch *watch = job->state;
    kafka_call_partition(job, &watch->request, watch->key.queue.text, watch->key.partition);
    kafka_then(job, wake_fetch);
}

static void release(struct kafka_job *job)
{
    struct watch *watch = job->state;
    HASH_DEL(watch->watches->all, watch);
    --*(size_t *)kafka_gateway_state(job->gateway, &watch_count);
}

static const struct kafka_api watching = {
    .state_bytes = sizeof(struct watch), .start = await_message, .release = release};

/* The key is hashed with its padding, which must be zero. */
static struct watch *find(const struct watches *watches, struct log_position position,
                          struct watch_key *key)
{
    memset(key, 0, sizeof(*key));
    kafka_queue_name(slice_of_text(position.queue), &key->queue);
    key->partition = position.partition;
    struct watch *watch;
    HASH_FIND(hh, watches->all, key, sizeof(*key), watch);
    return watch;
}

bool watch_is_waiting(struct kafka_job *fetch, struct log_position position,
                      uint64_t *oldest_stored)
{
    struct watch_key key;
    const struct watch *watch =
        find(kafka_connection_state(fetch->connection, &extension), position, &key);
    if (!watch || watch->read.first_seq != position.next_seq)
        return false;
    *oldest_stored = watch->oldest_stored;
    return true;
}

void watch_begin(struct kafka_job *fetch, struct log_position position, uint64_t oldest_stored)
{
    struct watches *watches = kafka_connection_state(fetch->connection, &extension);
    size_t *count = kafka_gateway_state(fetch->gateway, &watch_count);
    struct watch_key key;
    struct watch *watch = find(watches, position, &key);
    if (watch && watch->read.first_seq == position.next_seq)
        return;
    if (watch)
        job_cancel(&watch->job->core);
    if (*count >= fetch->gateway->config.memory_bytes / WATCH_BYTES)
        return;
    ++*count;
    struct kafka_job *job = kafka_spawn(fetch->gateway, &watching, fetch->connection);
    watch = job->state;
    *watch = (struct watch){.watches = watches,
                            .job = job,
                            .oldest_stored = oldest_stored,
                            .read = WIRE__READ__INIT,
                            .request = REQUEST_OF(READ, read, &watch->read)};
    memcpy(&watch->key, &key, sizeof(key));
    watch->read.first_seq = position.next_seq;
    watch->read.max_count = 1;
    watch->read.wait_ms = WATCH_MS;
    HASH_ADD(hh, watches->all, key, sizeof(watch->key), watch);
}

bool watches_any_ended(struct kafka_connection *connection)
{
    struct watches *watches = kafka_connection_state(connection, &extension);
    bool ended = watches->ended;
    watches->ended = false;
    return ended;
}

void watches_notify(struct kafka_connection *connection, struct kafka_job *fetch)
{
    ((struct watches *)kafka_connection_state(connection, &extension))->fetch = fetch;
}
