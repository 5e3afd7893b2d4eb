/* Redis Streams: pipelined XADD, and a consumer group that acks and trims what it has read.
 * Batched, the XADDs go in transactions, each of which costs the server one fsync. */
#include "base/memory.h"
#include "bench/load/peer.h"

#include <hiredis/hiredis.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TRANSACTIONS_PER_WINDOW = 4,
    READS_PER_WINDOW = 2,
    XACK_WORDS = 3, /* before the ids */
};

struct queue {
    const struct plan *plan;
    redisContext *control;
    char name[32];
};

struct sender {
    const struct queue *queue;
    redisContext *link;
    bool prompt;
    uint64_t in_transaction;
    uint64_t acknowledged;
};

struct receiver {
    const struct queue *queue;
    redisContext *link;
    redisReply *read;          /* [[stream, entries]] */
    const redisReply *entries; /* [[id, [field, body]], ...] */
    size_t next;
};

static void must(redisContext *link, int status)
{
    if (status != REDIS_OK)
        plan_fail("Redis: %s", link->errstr);
}

static redisContext *link_open(const struct plan *plan)
{
    redisContext *link = memory_must(redisConnect(plan->host, plan->port));
    must(link, link->err);
    must(link, redisSetTimeout(link, (struct timeval){.tv_sec = PLAN_TIMEOUT_SECONDS}));
    return link;
}

/* Sends what was appended, if no reply is at hand. */
static redisReply *next_reply(redisContext *link)
{
    void *answer = NULL;
    must(link, redisGetReply(link, &answer));
    redisReply *reply = answer;
    if (reply->type == REDIS_REPLY_ERROR)
        plan_fail("Redis: %s", reply->str);
    return reply;
}

/* ---- The queue */

struct queue *queue_create(const struct plan *plan)
{
    struct queue *queue = NEW(struct queue);
    queue->plan = plan;
    queue->control = link_open(plan);
    snprintf(queue->name, sizeof(queue->name), "bench%d", getpid());
    must(queue->control,
         redisAppendCommand(queue->control, "XGROUP CREATE %s drain 0 MKSTREAM", queue->name));
    freeReplyObject(next_reply(queue->control));
    return queue;
}

void queue_delete(struct queue *queue)
{
    must(queue->control, redisAppendCommand(queue->control, "DEL %s", queue->name));
    freeReplyObject(next_reply(queue->control));
    redisFree(queue->control);
    free(queue);
}

/* ---- Sending */

struct sender *sender_open(struct queue *queue, bool prompt)
{
    struct sender *sender = NEW(struct sender);
    *sender = (struct sender){.queue = queue, .link = link_open(queue->plan), .prompt = prompt};
    return sender;
}

void sender_send(struct sender *sender, struct slice body, bool last)
{
    const struct plan *plan = sender->queue->plan;
    uint64_t batch = plan->window / TRANSACTIONS_PER_WINDOW;
    redisContext *link = sender->link;
    if (plan->batched && sender->in_transaction == 0)
        must(link, redisAppendCommand(link, "MULTI"));
    must(link,
         redisAppendCommand(link, "XADD %s * b %b", sender->queue->name, body.data, body.size));
    bool batch_ends = ++sender->in_transaction == batch || last;
    if (batch_ends)
        sender->in_transaction = 0;
    if (batch_ends && plan->batched)
        must(link, redisAppendCommand(link, "EXEC"));
    for (int done = !batch_ends && !sender->prompt; !done;)
        must(link, redisBufferWrite(link, &done));
}

/* XADD answers with an id, or within a transaction with a status, and then EXEC with the ids. */
uint64_t sender_wait(struct sender *sender)
{
    redisReply *reply = next_reply(sender->link);
    sender->acknowledged += reply->type == REDIS_REPLY_STRING ? 1 : reply->elements;
    freeReplyObject(reply);
    return sender->acknowledged;
}

void sender_close(struct sender *sender)
{
    redisFree(sender->link);
    free(sender);
}

/* ---- Receiving */

struct receiver *receiver_open(struct queue *queue)
{
    struct receiver *receiver = NEW(struct receiver);
    *receiver = (struct receiver){.queue = queue, .link = link_open(queue->plan)};
    return receiver;
}

/* Appends the commands that settle the last read, and returns how many they are. */
static int settle(struct receiver *receiver)
{
    if (!receiver->read)
        return 0;
    size_t count = XACK_WORDS + receiver->entries->elements;
    const char **words = memory_zeroed(count, sizeof(*words));
    words[0] = "XACK";
    words[1] = receiver->queue->name;
    words[2] = "drain";
    for (size_t i = XACK_WORDS; i < count; i++)
        words[i] = receiver->entries->element[i - XACK_WORDS]->element[0]->str;
    redisContext *link = receiver->link;
    must(link, redisAppendCommandArgv(link, (int)count, words, NULL));
    must(link, redisAppendCommand(link, "XTRIM %s MINID ~ %s", words[1], words[count - 1]));
    free(words);
    freeReplyObject(receiver->read);
    return 2;
}

static void skip_replies(redisContext *link, int count)
{
    while (count--)
        freeReplyObject(next_reply(link));
}

static struct slice next_body(struct receiver *receiver)
{
    if (!receiver->read || receiver->next == receiver->entries->elements) {
        int settling = settle(receiver);
        must(receiver->link,
             redisAppendCommand(
                 receiver->link, "XREADGROUP GROUP drain reader COUNT %d BLOCK 0 STREAMS %s >",
                 (int)receiver->queue->plan->window / READS_PER_WINDOW, receiver->queue->name));
        skip_replies(receiver->link, settling);
        receiver->read = next_reply(receiver->link);
        receiver->entries = receiver->read->element[0]->element[1];
        receiver->next = 0;
    }
    const redisReply *body = receiver->entries->element[receiver->next++]->element[1]->element[1];
    return (struct slice){(const uint8_t *)body->str, body->len};
}

void receiver_deliver(struct receiver *receiver, struct drain *drain)
{
    drain_take(drain, next_body(receiver));
}

void receiver_finish(struct receiver *receiver)
{
    skip_replies(receiver->link, settle(receiver));
    redisFree(receiver->link);
    free(receiver);
}
