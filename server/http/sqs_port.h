/* Serves the SQS API on the HTTP port: it joins gateway/sqs/gateway.h to evhttp on one side, and to
 * clients inside this server on the other. */
#ifndef SHARDQ_SERVER_HTTP_SQS_PORT_H
#define SHARDQ_SERVER_HTTP_SQS_PORT_H

#include <stdbool.h>

struct server;
struct sqs_port;

struct sqs_port *sqs_port_create(struct server *server);
/* Ends long polls and refuses new requests, so that it is soon idle: it owes no reply. */
void sqs_port_wind_down(struct sqs_port *port);
bool sqs_port_is_idle(const struct sqs_port *port);
/* Before the HTTP server and the node. Requests in progress get no reply. */
void sqs_port_destroy(struct sqs_port *port);

#endif
