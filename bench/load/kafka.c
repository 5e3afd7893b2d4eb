/* shardq's Kafka port, through librdkafka: an idempotent producer with acks=all that sends full
 * batches, and a consumer that fetches from the beginning and commits nothing. */
#include "base/memory.h"
#include "bench/load/peer.h"

#include <librdkafka/rdkafka.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>

#define TOPIC "bench-kafka" /* scripts/bench deletes its queue after each run */

enum {
    TIMEOUT_MS = PLAN_TIMEOUT_SECONDS * 1000,
    BATCHES_PER_WINDOW = 5,
    SEND_MESSAGES = 256,
    KEPT_FREE_BYTES = 32 << 20,
};

struct queue {
    const struct plan *plan;
    int64_t first_offset; /* of the messages that count */
};

struct client {
    rd_kafka_t *handle;
    rd_kafka_topic_t *topic;
};

struct sender {
    struct client client;
    bool prompt;
    uint64_t acknowledged;
    struct buffer bodies; /* of one size, and held back so that they are handed over together */
    size_t count;
};

struct receiver {
    struct client client;
};

static void must(rd_kafka_resp_err_t error)
{
    if (error)
        plan_fail("Kafka: %s", rd_kafka_err2str(error));
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    char error[512];
    if (rd_kafka_conf_set(conf, name, value, error, sizeof(error)) != RD_KAFKA_CONF_OK)
        plan_fail("Kafka: %s", error);
}

/* Asking for the topic makes it, and finds its leader before the clock starts. */
static struct client client_open(const struct plan *plan, rd_kafka_type_t type,
                                 rd_kafka_conf_t *conf)
{
    char text[512];
    snprintf(text, sizeof(text), "%s:%u", plan->host, plan->port);
    set(conf, "bootstrap.servers", text);
    set(conf, "allow.auto.create.topics", "true");
    struct client client = {.handle = rd_kafka_new(type, conf, text, sizeof(text))};
    if (!client.handle)
        plan_fail("Kafka: %s", text);
    client.topic = memory_must(rd_kafka_topic_new(client.handle, TOPIC, NULL));
    const struct rd_kafka_metadata *metadata;
    must(rd_kafka_metadata(client.handle, false, client.topic, &metadata, TIMEOUT_MS));
    must(metadata->topics[0].err);
    rd_kafka_metadata_destroy(metadata);
    return client;
}

static void client_close(struct client client)
{
    rd_kafka_topic_destroy(client.topic);
    rd_kafka_destroy(client.handle);
}

struct queue *queue_create(const struct plan *plan)
{
    /* librdkafka allocates for each message and batch, and fresh memory costs page faults. */
    mallopt(M_MMAP_THRESHOLD, KEPT_FREE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 4 * KEPT_FREE_BYTES);
    mallopt(M_TOP_PAD, KEPT_FREE_BYTES);
    struct queue *queue = NEW(struct queue);
    *queue = (struct queue){.plan = plan, .first_offset = 1};
    return queue;
}

void queue_delete(struct queue *queue)
{
    free(queue);
}

/* ---- Sending */

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *sender)
{
    (void)handle;
    must(message->err);
    ((struct sender *)sender)->acknowledged++;
}

struct sender *sender_open(struct queue *queue, bool prompt)
{
    struct sender *sender = NEW(struct sender);
    sender->prompt = prompt;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    set(conf, "enable.idempotence", "true");
    set(conf, "linger.ms", prompt ? "0" : "1000");
    /* An idempotent librdkafka has only one batch of a partition in flight, so the rest of the
     * window waits in its queue. None is sent before it is full. */
    char batch[24];
    snprintf(batch, sizeof(batch), "%ju", MAX(queue->plan->window / BATCHES_PER_WINDOW, 1));
    set(conf, "batch.num.messages", batch);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    rd_kafka_conf_set_opaque(conf, sender);
    sender->client = client_open(queue->plan, RD_KAFKA_PRODUCER, conf);
    /* librdkafka waits half a second before it asks for its id. That is part of connecting, so one
     * message that does not count is sent before the clock starts. */
    sender_send(sender, slice_of_text("first"), true);
    sender->acknowledged = 0;
    queue->first_offset++;
    return sender;
}

static void hand_over(struct sender *sender)
{
    if (!sender->count)
        return;
    rd_kafka_message_t messages[SEND_MESSAGES];
    size_t size = sender->bodies.size / sender->count;
    for (size_t i = 0; i < sender->count; i++)
        messages[i] = (rd_kafka_message_t){.payload = sender->bodies.data + i * size, .len = size};
    rd_kafka_produce_batch(sender->client.topic, 0, RD_KAFKA_MSG_F_COPY, messages,
                           (int)sender->count);
    for (size_t i = 0; i < sender->count; i++)
        must(messages[i].err);
    sender->count = sender->bodies.size = 0;
}

void sender_send(struct sender *sender, struct slice body, bool last)
{
    buffer_append(&sender->bodies, body.data, body.size);
    if (++sender->count == SEND_MESSAGES || last || sender->prompt)
        hand_over(sender);
    if (last)
        must(rd_kafka_flush(sender->client.handle, TIMEOUT_MS));
}

uint64_t sender_wait(struct sender *sender)
{
    hand_over(sender);
    rd_kafka_t *handle = sender->client.handle;
    if (rd_kafka_outq_len(handle) && !rd_kafka_poll(handle, TIMEOUT_MS))
        must(RD_KAFKA_RESP_ERR__TIMED_OUT);
    return sender->acknowledged;
}

void sender_close(struct sender *sender)
{
    client_close(sender->client);
    buffer_free(&sender->bodies);
    free(sender);
}

/* ---- Receiving */

struct receiver *receiver_open(struct queue *queue)
{
    struct receiver *receiver = NEW(struct receiver);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    /* A consumer whose own queue is full does not fetch again for a whole second. */
    set(conf, "queued.min.messages", "10000000");
    set(conf, "queued.max.messages.kbytes", "2000000");
    receiver->client = client_open(queue->plan, RD_KAFKA_CONSUMER, conf);
    /* Otherwise this thread preempts librdkafka's own as soon as that has parsed a response, and
     * before it has sent the next fetch. The two would then take turns on one core. */
    if (!queue->plan->rate && sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}))
        plan_fail("cannot make the consumer a batch thread");
    if (rd_kafka_consume_start(receiver->client.topic, 0, queue->first_offset))
        must(rd_kafka_last_error());
    return receiver;
}

static void on_message(rd_kafka_message_t *message, void *drain)
{
    must(message->err);
    drain_take(drain, (struct slice){message->payload, message->len});
}

/* The callback is librdkafka's fastest way to consume: it takes its queue's lock once for all. */
void receiver_deliver(struct receiver *receiver, struct drain *drain)
{
    int count = rd_kafka_consume_callback(receiver->client.topic, 0, TIMEOUT_MS, on_message, drain);
    if (count <= 0)
        must(count < 0 ? rd_kafka_last_error() : RD_KAFKA_RESP_ERR__TIMED_OUT);
}

void receiver_finish(struct receiver *receiver)
{
    rd_kafka_consume_stop(receiver->client.topic, 0);
    client_close(receiver->client);
    free(receiver);
}
