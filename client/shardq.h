/* libshardq: the C client of shardq. docs/clients.md is its guide.
 *
 * Calls find a partition's owner, reconnect and retry by themselves, and a retry is never a
 * duplicate. A call gives up after the client's timeout without progress.
 *
 * Threads: a client, with its producers, readers and settlers, belongs to one thread at a time.
 * Only shardq_interrupt() may be called from elsewhere. The library starts no thread that outlives
 * a name look-up, installs no signal handler, raises no SIGPIPE and never aborts.
 *
 * Forks: a child may use or close a client that it has inherited, unless another thread was in one
 * of its calls. It connects anew, and leaves the parent's connections alone. So it is with a
 * producer, reader or settler that had nothing under way; any other fails in the child with
 * SHARDQ_OUTCOME_UNKNOWN, since that work is the parent's.
 *
 * Exit: exit(), or a return from main(), sends what producers and settlers still hold, as closing
 * them would. If that fails it says so on standard error. It passes over a client that is in a
 * call.
 *
 * Lifetimes: arguments are only borrowed for the call. Whatever a call points its results at
 * belongs to the handle that it was called on. Messages stay valid until that handle's next call
 * that returns messages, so they may be acked or enqueued elsewhere; other results until its next
 * call. */
#ifndef SHARDQ_H
#define SHARDQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum shardq_status {
    SHARDQ_OK = 0,

    /* It may or may not have been done. Every other failure means: not done, and never will be. */
    SHARDQ_OUTCOME_UNKNOWN,

    SHARDQ_UNAVAILABLE, /* no node, owner or quorum within the timeout */
    SHARDQ_INTERRUPTED, /* by shardq_interrupt() */
    SHARDQ_NO_MEMORY,
    SHARDQ_INVALID,
    SHARDQ_TOO_LARGE,
    SHARDQ_NO_QUEUE,
    SHARDQ_NO_GROUP,
    SHARDQ_EXISTS,
    SHARDQ_FULL,
    SHARDQ_DAMAGED,
    SHARDQ_UNSUPPORTED,
    SHARDQ_DENIED,
    SHARDQ_STALE, /* a receipt no longer holds its message */
} shardq_status;

/* A few static words, such as "outcome unknown". */
const char *shardq_status_text(shardq_status status);
const char *shardq_version(void);

typedef struct shardq_bytes {
    const void *data;
    size_t size;
} shardq_bytes;

/* The bytes of a C string, which are not copied. NULL gives none. */
shardq_bytes shardq_text(const char *text);

typedef struct shardq_header {
    shardq_bytes name;
    shardq_bytes value;
} shardq_header;

/* ---- The client */

typedef struct shardq_client shardq_client;

/* Zero and NULL take the defaults. */
typedef struct shardq_options {
    const char
        *servers; /* "HOST:PORT[,HOST:PORT...]"; default 127.0.0.1:7470. One live is enough. */
    uint32_t timeout_ms; /* how long to retry without progress; default 30 s */
    const char *name;    /* shown as a lease's holder; default "host:pid" */
    /* Told the cause and the remedy, once in each outage, when no server has answered for a
     * second. The call goes on trying. It must not use the client. */
    void (*unreachable)(void *context, const char *problem);
    void *context;
    const char *access_key; /* "ID:SECRET", for servers that have --auth-file */
    bool tls;               /* use TLS, and trust the system's authorities */
    const char *tls_ca;     /* use TLS, and trust only the authorities in this PEM file */
} shardq_options;

/* Connects only when first used. `options` may be NULL. Unless the status is SHARDQ_NO_MEMORY,
 * `*client` is set even on failure, for shardq_error(), and must be closed. */
shardq_status shardq_open(const shardq_options *options, shardq_client **client);
/* It first sends what its open producers and settlers hold, as closing them would. Its handles can
 * then only be closed. NULL is allowed, as in every close. */
void shardq_close(shardq_client *client);

/* The cause and remedy of the last failure of this client or of a handle made from it. */
const char *shardq_error(const shardq_client *client);

/* Told how a call that succeeds may keep a message from being delivered, such as by a delay that
 * outlasts the queue's time to live. It runs within the client's calls, and must not call the
 * library. A client does not repeat a warning, unless it has had many others since. */
typedef void shardq_warned(void *context, const char *warning);

/* Without this call, or with NULL, warnings are dropped. */
void shardq_on_warning(shardq_client *client, shardq_warned *warned, void *context);

/* Waits for the answer to all that its producers, readers and settlers have in flight, and keeps
 * it for their next calls. A server forgets an answer that is left unread for five minutes, so call
 * this before anything that may block that long. It may be called from a producer's callback, and
 * leaves earlier results valid. */
void shardq_collect(shardq_client *client);

/* Safe in a signal handler or another thread. From now until shardq_resume(), nothing waits for
 * messages or for input: dequeues, receives and readers hand over what they have taken, and then
 * return SHARDQ_INTERRUPTED. Other calls, such as an ack or a flush, still run, but give up after
 * two seconds without progress. */
void shardq_interrupt(shardq_client *client);
void shardq_resume(shardq_client *client);

/* ---- Enqueuing. A missing queue is created with the defaults. */

/* All but `body` may be left zero. */
typedef struct shardq_outgoing {
    shardq_bytes body;
    shardq_bytes key;
    shardq_bytes dedup_id;
    uint32_t delay_ms; /* 0 takes the queue's */
    const shardq_header *headers;
    size_t header_count;
} shardq_outgoing;

typedef struct shardq_enqueued {
    uint64_t seq;
    uint32_t partition;
    bool duplicate; /* its dedup id was known: `seq` is that of the first message with it */
} shardq_enqueued;

/* Enqueues `count` messages, all or none, and returns once they are on disk. They must belong to
 * one partition. `results` has room for `count`, or is NULL. */
shardq_status shardq_enqueue(shardq_client *client, const char *queue,
                             const shardq_outgoing *messages, size_t count,
                             shardq_enqueued *results);

/* A message that is held back for up to a year (366 days). Set at most one of `message.delay_ms`,
 * `delay_ms` and `at_ms`. This struct may grow, so the calls that take it take its sizeof too. */
typedef struct shardq_scheduled {
    shardq_outgoing message;
    uint64_t delay_ms;
    uint64_t at_ms; /* when it is due, since 1970. A time that has passed means now. */
} shardq_scheduled;

shardq_status shardq_enqueue_scheduled(shardq_client *client, const char *queue,
                                       const shardq_scheduled *messages, size_t message_size,
                                       size_t count, shardq_enqueued *results);

/* A producer pipelines: it sends at once when idle, and batches what comes while it is busy. It
 * holds about 8 MiB of unacknowledged messages, and works only while one of its calls runs. */
typedef struct shardq_producer shardq_producer;

/* Gets the results of the next `count` messages, in the order they were sent. It runs within the
 * producer's calls, and must not call the library. */
typedef void shardq_acknowledged(void *context, const shardq_enqueued *results, size_t count);

/* `acknowledged` may be NULL. */
shardq_status shardq_producer_open(shardq_client *client, const char *queue,
                                   shardq_acknowledged *acknowledged, void *context,
                                   shardq_producer **producer);
/* Copies the message, and blocks only while the window is full. A message past a limit is refused
 * alone, and the producer carries on. Any other failure is final, and every later call repeats it:
 * it describes the messages that were not reported to `acknowledged`. */
shardq_status shardq_producer_send(shardq_producer *producer, const shardq_outgoing *message);
shardq_status shardq_producer_send_scheduled(shardq_producer *producer,
                                             const shardq_scheduled *message, size_t message_size);
/* Sends what is held and reports acknowledgements until `fd` can be read or has ended. Call it
 * before each read of the input. */
shardq_status shardq_producer_wait_readable(shardq_producer *producer, int fd);
/* Sends what is held, and waits until at most `unacknowledged` messages are. */
shardq_status shardq_producer_wait(shardq_producer *producer, uint64_t unacknowledged);
/* Waits until every message is acknowledged. */
shardq_status shardq_producer_flush(shardq_producer *producer);
/* Sends what is held and waits for the answers, without calling `acknowledged`. A failure goes to
 * shardq_error() and to the callback for warnings, so flush first to get a status. */
void shardq_producer_close(shardq_producer *producer);
/* Closes at once: the outcome of what is unacknowledged stays unknown. */
void shardq_producer_abort(shardq_producer *producer);

/* ---- Consuming */

/* Names one delivery of one message. It is a plain value, good in any client. */
typedef struct shardq_receipt {
    uint64_t partition_id;
    uint64_t seq;
    uint64_t delivery;
    uint32_t group_id;
} shardq_receipt;

enum {
    SHARDQ_RECEIPT_TEXT_BYTES = 72 /* with the final NUL */
};

/* Text of 0-9, a-f and '-', which never starts with '-'. */
void shardq_receipt_format(const shardq_receipt *receipt, char text[SHARDQ_RECEIPT_TEXT_BYTES]);
bool shardq_receipt_parse(const char *text, shardq_receipt *receipt);

/* Where a dead letter came from. */
typedef struct shardq_origin {
    const char *queue;
    uint64_t seq;
    bool expired; /* else it was out of deliveries */
} shardq_origin;

/* Of a message's `origin`, and not of a copy of that struct: the group that failed the message, its
 * deliveries to that group, and the last reason that a nack gave. They are empty or 0 for a message
 * that died before format 2. A reason is any bytes, so escape it before you print it. */
const char *shardq_origin_group(const shardq_origin *origin);
uint32_t shardq_origin_deliveries(const shardq_origin *origin);
shardq_bytes shardq_origin_reason(const shardq_origin *origin);

typedef struct shardq_message {
    uint64_t seq;
    uint32_t partition;
    uint32_t deliveries;     /* with this one; for a peek, those so far */
    uint64_t enqueued_at_ms; /* since 1970 */
    shardq_bytes body;
    shardq_bytes key;
    shardq_bytes dedup_id;
    const shardq_header *headers;
    size_t header_count;
    const shardq_origin *origin; /* NULL unless it is a dead letter */
    shardq_receipt receipt;      /* only if it was leased, as is lease_ms */
    uint32_t lease_ms;
} shardq_message;

typedef struct shardq_messages {
    const shardq_message *items;
    size_t count;
} shardq_messages;

enum {
    SHARDQ_ID_TEXT_BYTES = 33 /* with the final NUL */
};

/* A message's id, as 32 hexadecimal digits. It stays the same through dead letters, redrives and
 * backups, and no other message ever has it. `message` is one that the client or one of its readers
 * has returned and that is still valid, or a copy of one. Returns false, and gives empty text, if
 * the server is too old to give ids. */
bool shardq_message_id(const shardq_client *client, const shardq_message *message,
                       char text[SHARDQ_ID_TEXT_BYTES]);
/* The last reason that a nack gave for a message that was peeked at or found, or none. `message` is
 * as for shardq_message_id(). */
shardq_bytes shardq_message_reason(const shardq_client *client, const shardq_message *message);

#define SHARDQ_ALL UINT64_MAX     /* as a max_count */
#define SHARDQ_FOREVER UINT64_MAX /* as a wait_ms */

/* Zero and NULL take the defaults, as does a NULL pointer to the whole. */
typedef struct shardq_take {
    const char *group;  /* default "default" */
    uint64_t max_count; /* default 1 */
    uint64_t wait_ms;   /* how long to wait while there is no message */
    uint32_t lease_ms;  /* when leasing; default the queue's */
} shardq_take;

/* Each returns what is there, up to max_count; nothing is SHARDQ_OK with a count of 0. All of it is
 * held in memory, so drain a backlog with a reader. SHARDQ_OUTCOME_UNKNOWN may come with messages:
 * those were taken, and more may have been. */

/* Removes messages for good. */
shardq_status shardq_dequeue(shardq_client *client, const char *queue, const shardq_take *take,
                             shardq_messages *messages);
/* Leases messages. They come back unless they are acked in time. */
shardq_status shardq_receive(shardq_client *client, const char *queue, const shardq_take *take,
                             shardq_messages *messages);
/* The oldest messages that the group is not done with, partition by partition. Does not wait. Up to
 * 8,192 messages and 2 MiB of a partition are seen at one moment; more are read page by page. */
shardq_status shardq_peek(shardq_client *client, const char *queue, const shardq_take *take,
                          shardq_messages *messages);

/* Matches the messages that meet all of its conditions. A member that is left zero sets none. This
 * struct may grow, so the calls that take it take its sizeof too. They need format 2. */
typedef struct shardq_selector {
    uint64_t seq; /* in a queue of several partitions, it needs `partition` */
    uint32_t partition;
    bool has_partition;    /* needed only to name partition 0 */
    shardq_bytes key;      /* shardq_text("") matches the messages without a key */
    const char *failed_in; /* dead letters that a group of this name has failed */
    /* Up to SHARDQ_REASON_BYTES that are in its body, key, dedup id, headers or origin's reason, or
     * are its id. */
    shardq_bytes text;
} shardq_selector;

/* A peek at the messages that match. It may read the group's whole backlog. */
shardq_status shardq_find(shardq_client *client, const char *queue, const shardq_take *take,
                          const shardq_selector *selector, size_t selector_size,
                          shardq_messages *messages);

/* One partition's stored messages from a seq_id on, whatever any group has done with them, and
 * delayed or not: up to max_count and about 2 MiB. If `first_seq` is the next to be given out, it
 * waits up to wait_ms. It changes nothing, and uses no group. */
shardq_status shardq_read(shardq_client *client, const char *queue, uint32_t partition,
                          uint64_t first_seq, const shardq_take *take, shardq_messages *messages);

/* A reader streams messages, with several requests in flight. It never takes more than max_count
 * in all, and ends there or once wait_ms have passed without a message. It asks ahead only if the
 * caller came back within a second the last time; see shardq_collect() for a sudden long pause. */
typedef struct shardq_reader shardq_reader;

typedef enum shardq_read_mode {
    SHARDQ_DEQUEUE,
    SHARDQ_RECEIVE,
    SHARDQ_PEEK,
} shardq_read_mode;

shardq_status shardq_reader_open(shardq_client *client, const char *queue, shardq_read_mode mode,
                                 const shardq_take *take, shardq_reader **reader);
/* A reader that peeks at what shardq_find() would give. */
shardq_status shardq_reader_open_selected(shardq_client *client, const char *queue,
                                          const shardq_take *take, const shardq_selector *selector,
                                          size_t selector_size, shardq_reader **reader);
/* The next messages, in each partition's order. SHARDQ_OK with a count of 0 is the end. A failure
 * or SHARDQ_INTERRUPTED comes only after all that was taken has been handed over, except that
 * SHARDQ_OUTCOME_UNKNOWN comes where messages may be missing. Further calls then hand over what was
 * taken beyond that gap, and end with the same status. */
shardq_status shardq_reader_next(shardq_reader *reader, shardq_messages *messages);
/* Asks for nothing more. Go on calling shardq_reader_next() until the end. */
void shardq_reader_stop(shardq_reader *reader);
/* Before the end, this loses what was dequeued and not yet handed over: up to about 8 MiB. */
void shardq_reader_close(shardq_reader *reader);

/* Each settles every receipt that still holds its message, and returns SHARDQ_STALE if any did not.
 * A nack that had to be repeated may have made its own receipt stale, so its outcome is then
 * unknown. `stale` has room for `count` and says which, or is NULL. */
shardq_status shardq_ack(shardq_client *client, const char *queue, const shardq_receipt *receipts,
                         size_t count, bool *stale);
shardq_status shardq_nack(shardq_client *client, const char *queue, const shardq_receipt *receipts,
                          size_t count, uint32_t delay_ms, bool *stale);
/* The same with a delay of up to a year (366 days). */
shardq_status shardq_nack_long(shardq_client *client, const char *queue,
                               const shardq_receipt *receipts, size_t count, uint64_t delay_ms,
                               bool *stale);

enum {
    SHARDQ_REASON_BYTES = 1024
};

/* The same, and says for people why they failed. A reason of over SHARDQ_REASON_BYTES is refused,
 * and an empty one leaves the earlier. A server keeps none before format 2. */
shardq_status shardq_nack_with_reason(shardq_client *client, const char *queue,
                                      const shardq_receipt *receipts, size_t count,
                                      uint64_t delay_ms, shardq_bytes reason, bool *stale);
/* The lease runs `lease_ms` from now; 0 takes the queue's. */
shardq_status shardq_extend(shardq_client *client, const char *queue,
                            const shardq_receipt *receipts, size_t count, uint32_t lease_ms,
                            bool *stale);

/* A settler pipelines acks. They travel on while any call of its client runs. */
typedef struct shardq_settler shardq_settler;

shardq_status shardq_settler_open(shardq_client *client, const char *queue,
                                  shardq_settler **settler);
/* Acks received messages without waiting for the answer. A failure is final. */
shardq_status shardq_settler_ack(shardq_settler *settler, const shardq_message *messages,
                                 size_t count);
/* Waits for every answer. `stale`, unless NULL, gets the number of stale receipts so far. */
shardq_status shardq_settler_flush(shardq_settler *settler, uint64_t *stale);
/* Waits for every answer too, and tells of a failure as shardq_producer_close() does. */
void shardq_settler_close(shardq_settler *settler);

/* ---- Queues. A change holds on every partition when its call returns. */

typedef struct shardq_settings {
    uint32_t partitions; /* fixed at creation, as are `unordered` and `stripe` */
    bool unordered;
    uint32_t stripe;
    uint32_t lease_ms;
    uint32_t max_deliveries; /* 0 for no limit */
    const char *dead_letter; /* empty for none */
    uint32_t dedup_window_ms;
    uint64_t ttl_ms; /* 0 for none */
    uint64_t retain_ms;
    bool paused;
    uint32_t delay_ms; /* UINT32_MAX stands for a longer one, which is reached by its name */
    const shardq_header *labels;
    size_t label_count;
    uint32_t rate; /* messages a second that may be enqueued; 0 for no limit */
} shardq_settings;

/* Which settings a call sets. The others keep their value, or take the default. */
enum {
    SHARDQ_SET_PARTITIONS = 1 << 1,
    SHARDQ_SET_UNORDERED = 1 << 2,
    SHARDQ_SET_STRIPE = 1 << 3,
    SHARDQ_SET_LEASE = 1 << 4,
    SHARDQ_SET_MAX_DELIVERIES = 1 << 5,
    SHARDQ_SET_DEAD_LETTER = 1 << 6,
    SHARDQ_SET_DEDUP_WINDOW = 1 << 7,
    SHARDQ_SET_TTL = 1 << 8,
    SHARDQ_SET_RETAIN = 1 << 9,
    SHARDQ_SET_PAUSED = 1 << 10,
    SHARDQ_SET_DELAY = 1 << 11,
    SHARDQ_SET_LABELS = 1 << 12,
    SHARDQ_SET_RATE = 1 << 13,
};

typedef struct shardq_route {
    const char *owner; /* a node id; empty while there is none */
    const char *address;
    uint64_t term;
} shardq_route;

typedef struct shardq_queue {
    const char *name;
    uint64_t id;
    shardq_settings settings;
    const char *const *groups;
    size_t group_count;
    const shardq_route *routes; /* settings.partitions of them */
    uint64_t created_at_ms;
    uint64_t updated_at_ms;
    bool importing; /* `shardq import` has not finished it, so it serves nobody */
} shardq_queue;

typedef struct shardq_group_state {
    const char *name;
    uint64_t pointer;
    uint64_t depth; /* messages not done, leased ones too */
    uint64_t leased;
    uint64_t delayed;
    uint64_t oldest_age_ms;
    uint64_t expired;
    uint64_t dead_lettered;
    uint64_t redriving;
} shardq_group_state;

typedef struct shardq_seq_range {
    uint64_t first;
    uint64_t last;
} shardq_seq_range;

typedef struct shardq_partition_state {
    shardq_route route;
    uint64_t tail;
    uint64_t oldest_stored;
    const shardq_group_state *groups;
    size_t group_count;
    const shardq_seq_range *damaged;
    size_t damaged_count;
} shardq_partition_state;

/* Succeeds if the queue exists with these settings. `settings` may be NULL if `fields` is 0. */
shardq_status shardq_queue_create(shardq_client *client, const char *queue,
                                  const shardq_settings *settings, uint32_t fields);
shardq_status shardq_queue_update(shardq_client *client, const char *queue,
                                  const shardq_settings *settings, uint32_t fields);
shardq_status shardq_queue_delete(shardq_client *client, const char *queue);
/* Every queue whose name starts with `prefix`, which may be NULL, by name. */
shardq_status shardq_queue_list(shardq_client *client, const char *prefix,
                                const shardq_queue **queues, size_t *count);
/* `*partitions` gets settings.partitions states. If it is NULL, no owner is asked. */
shardq_status shardq_queue_describe(shardq_client *client, const char *queue,
                                    const shardq_queue **description,
                                    const shardq_partition_state **partitions);

/* A limit that holds a partition's work back, for some or all of its groups. */
typedef struct shardq_hold {
    const char *limit; /* such as "max_bytes"; docs/monitoring.md lists them */
    const char *cause; /* for people, as is the remedy */
    const char *remedy;
} shardq_hold;

/* The counts are of messages in about the last minute, over all groups, and are lower bounds. */
typedef struct shardq_tenant {
    shardq_bytes name;
    uint64_t enqueued;
    uint64_t delivered;
} shardq_tenant;

/* Of a partition that was described: its holds; and its busiest few tenants, the busiest first, if
 * the queue has a setting for tenants. Each gives NULL for an index past the last. Both structs may
 * gain members, so reach each one by its own call. They last as long as the description. */
const shardq_hold *shardq_partition_hold(const shardq_partition_state *partition, size_t index);
const shardq_tenant *shardq_partition_tenant(const shardq_partition_state *partition, size_t index);
/* What counts towards "max_bytes". It is known only in a queue that has that setting. */
uint64_t shardq_partition_stored_bytes(const shardq_partition_state *partition);

/* Every setting can also be reached by its name, and one that shardq_settings has no member for
 * only in this way. The names are those of `shardq queue show --json`, such as "lease_ms", and
 * "paused". */
typedef struct shardq_setting {
    const char *name;
    uint64_t number;   /* of a count or a duration; 0 or 1 for a switch */
    shardq_bytes text; /* of a setting that names a queue */
} shardq_setting;

/* As shardq_queue_create() and shardq_queue_update(). An unknown name is SHARDQ_INVALID. */
shardq_status shardq_queue_create_with(shardq_client *client, const char *queue,
                                       const shardq_setting *settings, size_t count);
shardq_status shardq_queue_update_with(shardq_client *client, const char *queue,
                                       const shardq_setting *settings, size_t count);
/* Of a queue that was listed or described. The result is all zero if the name is unknown. */
shardq_setting shardq_queue_setting(const shardq_queue *queue, const char *name);

/* In the calls below a NULL group is "default", and a count that is not wanted may be NULL. */

/* Here a NULL group is every group. */
shardq_status shardq_queue_purge(shardq_client *client, const char *queue, const char *group,
                                 uint64_t *purged);
/* Starts, or cancels, sending a dead-letter queue's messages back where they came from. */
shardq_status shardq_queue_redrive(shardq_client *client, const char *queue, bool cancel,
                                   uint64_t *count);
/* Starts sending back only those that match. A selector with no condition is refused. */
shardq_status shardq_redrive_selected(shardq_client *client, const char *queue,
                                      const shardq_selector *selector, size_t selector_size,
                                      uint64_t *count);

typedef enum shardq_blocked_reason {
    SHARDQ_BLOCKED_LEASED,
    SHARDQ_BLOCKED_DELAYED,
    SHARDQ_BLOCKED_OUT_OF_DELIVERIES,
    SHARDQ_BLOCKED_DEAD_LETTER_QUEUE_MISSING,
} shardq_blocked_reason;

typedef struct shardq_blocked_key {
    shardq_bytes key;
    uint32_t partition;
    uint64_t seq;
    uint32_t deliveries;
    uint64_t waiting;
    shardq_blocked_reason reason;
    shardq_bytes holder;
    uint64_t free_in_ms;
} shardq_blocked_key;

/* Up to `max_count` keys, or all for 0, by partition and seq_id. */
shardq_status shardq_queue_blocked(shardq_client *client, const char *queue, const char *group,
                                   uint64_t max_count, const shardq_blocked_key **keys,
                                   size_t *count);

/* The same, but the worst of all partitions first: keys that need an operator, then those with the
 * most failed deliveries, then those that are merely busy. */
shardq_status shardq_queue_blocked_worst(shardq_client *client, const char *queue,
                                         const char *group, uint64_t max_count,
                                         const shardq_blocked_key **keys, size_t *count);
/* The last reason that a nack gave for the message that blocks a listed key, or none. */
shardq_bytes shardq_blocked_last_nack(const shardq_blocked_key *key);

/* A seq_id names a message only within a partition. With this, it is refused if there are several.
 */
#define SHARDQ_ONLY_PARTITION UINT32_MAX

/* Give messages up as done: one by seq_id, a key's oldest, or all that are damaged. */
shardq_status shardq_skip_seq(shardq_client *client, const char *queue, const char *group,
                              uint32_t partition, uint64_t seq, uint64_t *skipped);
shardq_status shardq_skip_key(shardq_client *client, const char *queue, const char *group,
                              shardq_bytes key, uint64_t *skipped);
shardq_status shardq_skip_damaged(shardq_client *client, const char *queue, uint64_t *skipped);
/* Gives up all that match. A selector with no condition is refused. */
shardq_status shardq_skip_selected(shardq_client *client, const char *queue, const char *group,
                                   const shardq_selector *selector, size_t selector_size,
                                   uint64_t *skipped);

/* Has each partition that is stopped for good, by the loss of too many replicas, go on from what
 * the others have. Acknowledged messages may be lost, and acked ones may come back. It returns once
 * the whole queue serves. `recovered` gets the number of partitions that were stopped. */
shardq_status shardq_queue_accept_loss(shardq_client *client, const char *queue,
                                       uint64_t *recovered);

/* ---- Groups. shardq_queue_describe() lists them. */

shardq_status shardq_group_create(shardq_client *client, const char *queue, const char *group);
shardq_status shardq_group_delete(shardq_client *client, const char *queue, const char *group);
/* A paused group is handed nothing, while the others go on. It needs format 2. */
shardq_status shardq_group_pause(shardq_client *client, const char *queue, const char *group,
                                 bool paused);
/* Of a queue that was listed or described. A pause of the whole queue does not count. */
bool shardq_group_is_paused(const shardq_queue *queue, const char *group);

typedef enum shardq_seek {
    SHARDQ_SEEK_SEQ,  /* 1 is the oldest message that is stored */
    SHARDQ_SEEK_TIME, /* in ms since 1970 */
    SHARDQ_SEEK_END,
} shardq_seek;

#define SHARDQ_EVERY_PARTITION UINT32_MAX

/* `depth` gets the group's new depth in those partitions. */
shardq_status shardq_group_seek(shardq_client *client, const char *queue, const char *group,
                                uint32_t partition, shardq_seek to, uint64_t position,
                                uint64_t *depth);

/* ---- The cluster */

typedef struct shardq_node {
    const char *id;
    const char *address;
    const char *zone;
    const char *state; /* joining, copying, catching_up, active or draining */
    uint32_t weight;
    bool up;
    bool broker;
    bool sequencer;
    bool full;
    bool verifying;
    uint64_t epoch;
    uint32_t shards;
    uint32_t partitions;
    uint64_t stored_bytes;
    uint64_t requests;
} shardq_node;

typedef struct shardq_cluster {
    bool healthy;
    bool standalone;
    bool changing; /* a ring change is under way or queued */
    const char *const *problems;
    size_t problem_count;
    const char *const *warnings;
    size_t warning_count;
    const shardq_node *nodes;
    size_t node_count;
    uint64_t epoch;
    uint64_t epoch_age_ms;
    uint32_t under_replicated;
    uint32_t shards;
    uint32_t replicas;
    uint32_t queues;
    uint64_t move_bytes_left;
    uint64_t move_bytes_per_second;
} shardq_cluster;

shardq_status shardq_cluster_describe(shardq_client *client, const shardq_cluster **cluster);
/* Of a cluster that shardq_cluster_describe() gave: the format that it uses; and for the node at
 * `index`, its version of shardq and the newest format that it can read. */
uint32_t shardq_cluster_format(const shardq_cluster *cluster);
const char *shardq_cluster_node_version(const shardq_cluster *cluster, size_t index);
uint32_t shardq_cluster_node_format(const shardq_cluster *cluster, size_t index);

/* The current ring, as an encoded RingSnapshot of proto/ring.proto. */
shardq_status shardq_cluster_ring(shardq_client *client, shardq_bytes *snapshot);

typedef enum shardq_change {
    SHARDQ_DRAIN,
    SHARDQ_REMOVE,
    SHARDQ_REWEIGHT, /* to `value` */
    SHARDQ_CANCEL,
    SHARDQ_RESEED,           /* to `value` */
    SHARDQ_FINALIZE_UPGRADE, /* to the newest format; refused unless every member can read it */
    SHARDQ_REHASH,           /* to `value`, which is a shardq_hash */
} shardq_change;

typedef enum shardq_hash {
    SHARDQ_HASH_XXH3_64,
    SHARDQ_HASH_XXH64,
} shardq_hash;

/* Records the change and returns: follow it with shardq_cluster_describe(). `node` may be NULL. */
shardq_status shardq_cluster_change(shardq_client *client, shardq_change change, const char *node,
                                    uint64_t value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
