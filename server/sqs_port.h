/* Serves the SQS API on the HTTP port: it joins sqs/gateway.h to evhttp on one side, and to clients
 * inside this server on the other. */
#ifndef SHARDQ_SERVER_SQS_PORT_H
#define SHARDQ_SERVER_SQS_PORT_H

struct server;
struct sqs_port;

struct sqs_port *sqs_port_create(struct server *server);
/* Before the HTTP server and the node. Requests in progress get no reply. */
void sqs_port_destroy(struct sqs_port *port);

#endif
