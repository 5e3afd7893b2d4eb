#include "server/kafka_port.h"

#include "gateway/kafka/gateway.h"
#include "server/log.h"
#include "server/net/network.h"
#include "server/state.h"
#include "server/system.h"

#include <stdio.h>

struct kafka_port {
    struct codec codec;
    struct network *network;
    struct kafka_gateway *gateway;
};

/* Kafka's frames are like the native ones. It has no way to tell a client why it is closed. */
static const struct codec kafka_codec = {
    .prefix_bytes = FRAME_PREFIX_BYTES,
    .message_size = frame_message_size,
    .max_greeting_bytes = KAFKA_LOGIN_BYTES,
    .max_message_bytes = KAFKA_REQUEST_BYTES,
    .reasons[REFUSAL_TOO_LARGE] = "a Kafka request may be 17 MiB at most, and 16 KiB before the "
                                  "login. This port speaks Kafka's protocol, and not HTTP or TLS.",
    .reasons[REFUSAL_NO_TLS] = "the Kafka port takes only TLS; set the client's security.protocol",
    .reasons[REFUSAL_TOO_MANY_CONNECTIONS] =
        "the Kafka port has too many connections, and this was the quietest. Use fewer, or raise "
        "the node's --max-memory and ulimit -n.",
};

static void io_send(void *port, uint64_t connection, struct frame *frame)
{
    network_send(((struct kafka_port *)port)->network, connection, frame);
}

static void io_close(void *port, uint64_t connection)
{
    network_close(((struct kafka_port *)port)->network, connection);
}

static void io_pause(void *port, uint64_t connection, bool paused)
{
    network_pause(((struct kafka_port *)port)->network, connection, paused);
}

static void io_host(void *port, uint64_t connection, char host[KAFKA_HOST_BYTES])
{
    struct address address = network_far_end(((struct kafka_port *)port)->network, connection);
    snprintf(host, KAFKA_HOST_BYTES, "%.*s", KAFKA_HOST_BYTES - 1, address.host);
}

static void io_warn(const char *warning)
{
    log_event(NODE_WARNING, "Kafka: %s", warning);
}

static void on_frame(void *context, uint64_t connection, struct slice message,
                     struct payload *payload)
{
    (void)payload;
    struct kafka_port *port = context;
    kafka_gateway_frame(port->gateway, system_now(), connection, message);
    network_set_full(port->network, kafka_gateway_is_full(port->gateway));
}

static void on_closed(void *port, uint64_t connection)
{
    kafka_gateway_closed(((struct kafka_port *)port)->gateway, connection);
}

static enum node_standing standing_of(void *port, uint64_t connection)
{
    return kafka_gateway_admits(((struct kafka_port *)port)->gateway, connection) ? NODE_CLIENT
                                                                                  : NODE_STRANGER;
}

struct kafka_port *kafka_port_create(struct server *server, struct evconnlistener *socket,
                                     const struct server_limits *limits)
{
    struct kafka_port *port = NEW(struct kafka_port);
    /* The protocol has no greeting, so where no login is needed any request may be the first. */
    port->codec = kafka_codec;
    if (!server->security.keys)
        port->codec.max_greeting_bytes = port->codec.max_message_bytes;
    struct kafka_config config = {
        .io = {port, io_send, io_close, io_pause, io_host, io_warn, system_fill_random},
        .tls = server->security.tls != NULL,
        .memory_bytes = limits->kafka_work_bytes};
    port->gateway = kafka_gateway_create(server->gateway, &config);
    struct network_handler handler = {port, on_frame, on_closed, standing_of};
    port->network =
        network_create(socket, server->security.tls, &port->codec, &limits->kafka, &handler);
    log_event(NODE_INFO, "Kafka's clients reach this node at %s",
              server->settings.kafka_advertised);
    return port;
}

void kafka_port_destroy(struct kafka_port *port)
{
    if (!port)
        return;
    kafka_gateway_destroy(port->gateway);
    network_destroy(port->network);
    free(port);
}

bool kafka_port_flush(struct kafka_port *port)
{
    if (!port)
        return false;
    bool changed = kafka_gateway_step(port->gateway);
    network_set_full(port->network, kafka_gateway_is_full(port->gateway));
    return network_flush(port->network) || changed;
}

size_t kafka_port_excess_bytes(const struct kafka_port *port)
{
    return port ? network_excess_bytes(port->network) : 0;
}
