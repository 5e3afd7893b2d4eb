/* NATS JetStream: a file-backed work queue, and a pull consumer that acks each message.
 * Batched, it is fast-ingest publishing, and interest retention so that one ack covers many.
 *
 * JetStream is spoken over core NATS, since Debian's libnats predates its batch modes. Each server
 * is named for its port, which lets a client connect straight to the leader it needs. */
#include "base/memory.h"
#include "bench/load/peer.h"

#include <inttypes.h>
#include <jansson.h>
#include <nats/nats.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = PLAN_TIMEOUT_SECONDS * 1000,
    API_ATTEMPTS = 30,
    API_ATTEMPT_MS = 2000,
    API_PAUSE_MS = 250,
    PULLS_IN_FLIGHT = 8,
    SUBJECT_BYTES = 128,
};

enum ingest_operation {
    INGEST_START,
    INGEST_APPEND,
    INGEST_COMMIT,
};

struct nats_link {
    natsConnection *connection;
    natsInbox *inbox;
    natsSubscription *answers; /* to the inbox and every subject below it */
};

struct queue {
    const struct plan *plan;
    struct nats_link control;
    char name[32];
    uint16_t stream_port;
    uint16_t consumer_port;
};

struct sender {
    const struct queue *queue;
    struct nats_link link;
    uint64_t sent;
    uint64_t acknowledged;
};

struct receiver {
    const struct queue *queue;
    struct nats_link link;
    natsMsg *current;
    uint64_t asked;
    uint64_t received;
    char reply[SUBJECT_BYTES];
};

static void must(natsStatus status, const char *what)
{
    if (status != NATS_OK)
        plan_fail("NATS: cannot %s: %s", what, natsStatus_GetText(status));
}

static struct nats_link link_open(const struct plan *plan, uint16_t port, bool prompt)
{
    struct nats_link link = {0};
    natsOptions *options = NULL;
    char text[SUBJECT_BYTES];
    snprintf(text, sizeof(text), "nats://%s:%u", plan->host, port);
    must(natsOptions_Create(&options), "make options");
    must(natsOptions_SetURL(options, text), "set the address");
    must(natsOptions_SetTimeout(options, TIMEOUT_MS), "set the timeout");
    must(natsOptions_SetAllowReconnect(options, false), "forbid reconnecting");
    must(natsOptions_SetSendAsap(options, prompt), "set the flush mode");
    must(natsConnection_Connect(&link.connection, options), "connect");
    natsOptions_Destroy(options);
    must(natsInbox_Create(&link.inbox), "make an inbox");
    snprintf(text, sizeof(text), "%s.>", link.inbox);
    must(natsConnection_SubscribeSync(&link.answers, link.connection, text), "subscribe");
    must(natsSubscription_SetPendingLimits(link.answers, -1, -1), "lift the pending limits");
    must(natsConnection_FlushTimeout(link.connection, TIMEOUT_MS), "subscribe");
    return link;
}

static void link_close(struct nats_link *link)
{
    natsSubscription_Destroy(link->answers);
    natsInbox_Destroy(link->inbox);
    natsConnection_Destroy(link->connection);
}

static json_t *json_of(const natsMsg *message)
{
    return json_loadb(natsMsg_GetData(message), natsMsg_GetDataLength(message), 0, NULL);
}

/* ---- The queue */

/* Takes `request`, and returns the port of the leader in the answer, if any. It asks again while
 * the cluster is still electing. */
static uint16_t call_api(struct queue *queue, const char *verb, const char *suffix, json_t *request)
{
    char subject[SUBJECT_BYTES];
    char refusal[256] = "no answer";
    snprintf(subject, sizeof(subject), "$JS.API.%s.%s%s", verb, queue->name, suffix);
    char *text = request ? json_dumps(request, JSON_COMPACT) : NULL;
    json_decref(request);
    for (int attempt = 0; attempt < API_ATTEMPTS; attempt++) {
        natsMsg *reply = NULL;
        natsConnection_RequestString(&reply, queue->control.connection, subject, text,
                                     API_ATTEMPT_MS);
        json_t *answer = reply ? json_of(reply) : NULL;
        natsMsg_Destroy(reply);
        const char *error = NULL;
        const char *leader = "0";
        json_unpack(answer, "{s?{ss} s?{s?s}}", "error", "description", &error, "cluster", "leader",
                    &leader);
        uint16_t port = strtoul(leader, NULL, 10);
        bool done = answer && !error;
        if (error)
            snprintf(refusal, sizeof(refusal), "%s", error);
        json_decref(answer);
        if (done) {
            free(text);
            return port ? port : queue->plan->port;
        }
        nats_Sleep(API_PAUSE_MS);
    }
    plan_fail("NATS: %s: %s", subject, refusal);
}

struct queue *queue_create(const struct plan *plan)
{
    struct queue *queue = NEW(struct queue);
    queue->plan = plan;
    queue->control = link_open(plan, plan->port, true);
    snprintf(queue->name, sizeof(queue->name), "bench%d", getpid());
    json_t *stream =
        json_pack("{ss ss ss si}", "name", queue->name, "storage", "file", "retention",
                  plan->batched ? "interest" : "workqueue", "num_replicas", (int)plan->replicas);
    if (plan->batched)
        json_object_set_new(stream, "allow_batched", json_true());
    queue->stream_port = call_api(queue, "STREAM.CREATE", "", stream);
    json_t *consumer =
        json_pack("{ss s{ss ss sI si}}", "stream_name", queue->name, "config", "durable_name",
                  "drain", "ack_policy", plan->batched ? "all" : "explicit", "ack_wait",
                  (json_int_t)600 * NS_PER_SECOND, "max_ack_pending", -1);
    queue->consumer_port = call_api(queue, "CONSUMER.CREATE", ".drain", consumer);
    return queue;
}

void queue_delete(struct queue *queue)
{
    call_api(queue, "STREAM.DELETE", "", NULL);
    link_close(&queue->control);
    free(queue);
}

/* ---- Sending */

struct sender *sender_open(struct queue *queue, bool prompt)
{
    struct sender *sender = NEW(struct sender);
    sender->queue = queue;
    sender->link = link_open(queue->plan, queue->stream_port, prompt);
    return sender;
}

/* Fast ingest is steered by the reply subject: the most messages between acks, what to do at a gap,
 * the message's place in the batch, and the operation. */
void sender_send(struct sender *sender, struct slice body, bool last)
{
    const struct plan *plan = sender->queue->plan;
    enum ingest_operation operation = last ? INGEST_COMMIT : INGEST_APPEND;
    if (++sender->sent == 1 && !last)
        operation = INGEST_START;
    char reply[SUBJECT_BYTES];
    if (plan->batched)
        snprintf(reply, sizeof(reply), "%s.%" PRIu64 ".fail.%" PRIu64 ".%d.$FI", sender->link.inbox,
                 plan->window / 4, sender->sent, operation);
    else
        snprintf(reply, sizeof(reply), "%s.ack", sender->link.inbox);
    must(natsConnection_PublishRequest(sender->link.connection, sender->queue->name, reply,
                                       body.data, (int)body.size),
         "publish");
}

/* A flow ack has a type and says how far the batch is stored. The commit's ack has a count. */
static bool note_batch_answer(struct sender *sender, const natsMsg *message)
{
    json_t *answer = json_of(message);
    const char *type = json_string_value(json_object_get(answer, "type"));
    json_t *stored = json_object_get(answer, type ? "seq" : "count");
    bool good = stored && (!type || strcmp(type, "ack") == 0) && !json_object_get(answer, "error");
    sender->acknowledged = json_integer_value(stored);
    json_decref(answer);
    return good;
}

/* Parsing each of these would make the client the bottleneck. */
static bool note_answer(struct sender *sender, const natsMsg *message)
{
    const char *text = natsMsg_GetData(message);
    sender->acknowledged++;
    return text && strstr(text, "\"seq\"") && !strstr(text, "\"error\"");
}

uint64_t sender_wait(struct sender *sender)
{
    natsMsg *message = NULL;
    must(natsSubscription_NextMsg(&message, sender->link.answers, TIMEOUT_MS), "get an ack");
    if (!(sender->queue->plan->batched ? note_batch_answer : note_answer)(sender, message))
        plan_fail("NATS refused a message: %.*s", natsMsg_GetDataLength(message),
                  natsMsg_GetData(message));
    natsMsg_Destroy(message);
    return sender->acknowledged;
}

void sender_close(struct sender *sender)
{
    link_close(&sender->link);
    free(sender);
}

/* ---- Receiving */

struct receiver *receiver_open(struct queue *queue)
{
    struct receiver *receiver = NEW(struct receiver);
    receiver->queue = queue;
    receiver->link = link_open(queue->plan, queue->consumer_port, false);
    snprintf(receiver->reply, sizeof(receiver->reply), "%s.pull", receiver->link.inbox);
    return receiver;
}

static void pull(struct receiver *receiver, uint64_t count)
{
    char subject[SUBJECT_BYTES];
    char request[64];
    snprintf(subject, sizeof(subject), "$JS.API.CONSUMER.MSG.NEXT.%s.drain", receiver->queue->name);
    snprintf(request, sizeof(request), "{\"batch\":%" PRIu64 "}", count);
    must(natsConnection_PublishRequestString(receiver->link.connection, subject, receiver->reply,
                                             request),
         "pull");
    receiver->asked += count;
}

static struct slice next_body(struct receiver *receiver)
{
    const struct plan *plan = receiver->queue->plan;
    uint64_t batch = plan->window / PULLS_IN_FLIGHT;
    if (receiver->current && (!plan->batched || receiver->received % batch == 0))
        must(natsConnection_Publish(receiver->link.connection, natsMsg_GetReply(receiver->current),
                                    NULL, 0),
             "ack");
    natsMsg_Destroy(receiver->current);
    while (receiver->asked - receiver->received + batch <= plan->window)
        pull(receiver, batch);
    must(natsSubscription_NextMsg(&receiver->current, receiver->link.answers, TIMEOUT_MS),
         "get a message");
    receiver->received++;
    return (struct slice){(const uint8_t *)natsMsg_GetData(receiver->current),
                          natsMsg_GetDataLength(receiver->current)};
}

void receiver_deliver(struct receiver *receiver, struct drain *drain)
{
    drain_take(drain, next_body(receiver));
}

void receiver_finish(struct receiver *receiver)
{
    natsMsg *answer = NULL;
    must(natsConnection_Request(&answer, receiver->link.connection,
                                natsMsg_GetReply(receiver->current), NULL, 0, TIMEOUT_MS),
         "have the last ack confirmed");
    natsMsg_Destroy(answer);
    natsMsg_Destroy(receiver->current);
    link_close(&receiver->link);
    free(receiver);
}
