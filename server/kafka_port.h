/* Joins the Kafka gateway to a listener of its own. */
#pragma once

#include "server/net/limits.h"

struct evconnlistener;
struct server;

/* Takes the socket. The server's node and gateway must outlive the port. */
struct kafka_port *kafka_port_create(struct server *server, struct evconnlistener *socket,
                                     const struct server_limits *limits);

/* Each of these allows NULL, for a node without the port. */
void kafka_port_destroy(struct kafka_port *port);
/* Follows gateway_step(), and writes the replies. True if the loop must turn again at once. */
bool kafka_port_flush(struct kafka_port *port);
/* As network_excess_bytes(). */
size_t kafka_port_excess_bytes(const struct kafka_port *port);
