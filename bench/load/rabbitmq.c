/* RabbitMQ: a quorum queue, persistent messages with publisher confirms, and a consumer that acks
 * many at once. Every connection goes to the node that declared the queue, which is its leader. */
#include "base/memory.h"
#include "bench/load/peer.h"

#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    CHANNEL = 1,
    ACKS_PER_WINDOW = 16,
};

struct queue {
    const struct plan *plan;
    amqp_connection_state_t control;
    char name[32];
};

struct sender {
    amqp_connection_state_t link;
    amqp_bytes_t queue_name;
    bool prompt;
    bool corked;
    uint64_t acknowledged;
};

struct receiver {
    const struct queue *queue;
    amqp_connection_state_t link;
    amqp_envelope_t current;
};

static void must(int status, const char *what)
{
    if (status != AMQP_STATUS_OK)
        plan_fail("RabbitMQ: cannot %s: %s", what, amqp_error_string2(status));
}

static void must_reply(amqp_rpc_reply_t reply, const char *what)
{
    if (reply.reply_type == AMQP_RESPONSE_LIBRARY_EXCEPTION)
        must(reply.library_error, what);
    if (reply.reply_type != AMQP_RESPONSE_NORMAL)
        plan_fail("RabbitMQ refused to %s; its log says why", what);
}

static amqp_connection_state_t link_open(const struct plan *plan)
{
    amqp_connection_state_t link = memory_must(amqp_new_connection());
    must(amqp_socket_open(memory_must(amqp_tcp_socket_new(link)), plan->host, plan->port),
         "connect");
    must_reply(amqp_login(link, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "guest",
                          "guest"),
               "log in");
    amqp_channel_open(link, CHANNEL);
    must_reply(amqp_get_rpc_reply(link), "open a channel");
    return link;
}

static void link_close(amqp_connection_state_t link)
{
    must_reply(amqp_connection_close(link, AMQP_REPLY_SUCCESS), "close a connection");
    amqp_destroy_connection(link);
}

/* ---- The queue */

struct queue *queue_create(const struct plan *plan)
{
    struct queue *queue = NEW(struct queue);
    queue->plan = plan;
    queue->control = link_open(plan);
    snprintf(queue->name, sizeof(queue->name), "bench%d", getpid());
    amqp_table_entry_t settings[] = {
        {amqp_cstring_bytes("x-queue-type"),
         {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes("quorum")}}},
        {amqp_cstring_bytes("x-quorum-initial-group-size"),
         {AMQP_FIELD_KIND_I32, {.i32 = (int32_t)plan->replicas}}},
    };
    amqp_queue_declare(queue->control, CHANNEL, amqp_cstring_bytes(queue->name), false, true, false,
                       false, (amqp_table_t){COUNT_OF(settings), settings});
    must_reply(amqp_get_rpc_reply(queue->control), "declare the queue");
    return queue;
}

void queue_delete(struct queue *queue)
{
    amqp_queue_delete(queue->control, CHANNEL, amqp_cstring_bytes(queue->name), false, false);
    must_reply(amqp_get_rpc_reply(queue->control), "delete the queue");
    link_close(queue->control);
    free(queue);
}

/* ---- Sending */

struct sender *sender_open(struct queue *queue, bool prompt)
{
    struct sender *sender = NEW(struct sender);
    sender->link = link_open(queue->plan);
    sender->queue_name = amqp_cstring_bytes(queue->name);
    sender->prompt = prompt;
    amqp_confirm_select(sender->link, CHANNEL);
    must_reply(amqp_get_rpc_reply(sender->link), "turn confirms on");
    return sender;
}

/* librabbitmq has no write buffer, and would otherwise make a packet of every message. */
static void set_cork(struct sender *sender, int corked)
{
    if (!sender->prompt && sender->corked != corked)
        setsockopt(amqp_get_sockfd(sender->link), IPPROTO_TCP, TCP_CORK, &corked, sizeof(corked));
    sender->corked = corked;
}

void sender_send(struct sender *sender, struct slice body, bool last)
{
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT};
    set_cork(sender, !last);
    must(amqp_basic_publish(sender->link, CHANNEL, amqp_empty_bytes, sender->queue_name, false,
                            false, &properties, (amqp_bytes_t){body.size, (void *)body.data}),
         "publish");
}

uint64_t sender_wait(struct sender *sender)
{
    amqp_frame_t frame;
    struct timeval timeout = {.tv_sec = PLAN_TIMEOUT_SECONDS};
    set_cork(sender, false);
    amqp_maybe_release_buffers(sender->link);
    must(amqp_simple_wait_frame_noblock(sender->link, &frame, &timeout), "get a confirm");
    if (frame.frame_type != AMQP_FRAME_METHOD || frame.payload.method.id != AMQP_BASIC_ACK_METHOD)
        plan_fail("RabbitMQ refused a message; its log says why");
    const amqp_basic_ack_t *ack = frame.payload.method.decoded;
    sender->acknowledged = ack->multiple ? ack->delivery_tag : sender->acknowledged + 1;
    return sender->acknowledged;
}

void sender_close(struct sender *sender)
{
    link_close(sender->link);
    free(sender);
}

/* ---- Receiving */

struct receiver *receiver_open(struct queue *queue)
{
    struct receiver *receiver = NEW(struct receiver);
    receiver->queue = queue;
    receiver->link = link_open(queue->plan);
    amqp_basic_qos(receiver->link, CHANNEL, 0, queue->plan->window, false);
    must_reply(amqp_get_rpc_reply(receiver->link), "set the prefetch");
    amqp_bytes_t name = amqp_cstring_bytes(queue->name);
    amqp_basic_consume(receiver->link, CHANNEL, name, name, false, false, false, amqp_empty_table);
    must_reply(amqp_get_rpc_reply(receiver->link), "consume");
    return receiver;
}

static void release_current(struct receiver *receiver, bool ack)
{
    if (ack)
        must(amqp_basic_ack(receiver->link, CHANNEL, receiver->current.delivery_tag, true), "ack");
    amqp_destroy_envelope(&receiver->current);
    amqp_maybe_release_buffers(receiver->link);
}

static struct slice next_body(struct receiver *receiver)
{
    uint64_t tag = receiver->current.delivery_tag;
    if (tag)
        release_current(receiver, tag % (receiver->queue->plan->window / ACKS_PER_WINDOW) == 0);
    struct timeval timeout = {.tv_sec = PLAN_TIMEOUT_SECONDS};
    must_reply(amqp_consume_message(receiver->link, &receiver->current, &timeout, 0),
               "deliver a message");
    amqp_bytes_t body = receiver->current.message.body;
    return (struct slice){body.bytes, body.len};
}

void receiver_deliver(struct receiver *receiver, struct drain *drain)
{
    drain_take(drain, next_body(receiver));
}

/* An ack has no answer, but the close that follows it on the same connection has. */
void receiver_finish(struct receiver *receiver)
{
    release_current(receiver, true);
    link_close(receiver->link);
    free(receiver);
}
