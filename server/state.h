/* The parts of a running server. server.c creates and destroys them all, and loop.c runs them. HTTP
 * handlers get this struct as their context. Only the event loop's thread may change it. */
#pragma once

#include "cluster/node.h"
#include "gateway/http/gateway.h"
#include "server/disk/folder.h"
#include "server/security.h"
#include "server/settings.h"

struct server {
    struct settings settings;
    const char *program; /* argv[0] */
    struct folder folder;
    struct event_base *base;
    struct security security;
    struct evconnlistener *client_socket; /* until the network has it */
    struct evconnlistener *http_socket;   /* until the HTTP server has it */
    struct evconnlistener *kafka_socket;  /* until the Kafka port has it */
    struct disk *disk;
    struct metadata *metadata;
    struct network *network;
    struct thread_pool *pool;
    struct node *node;
    struct gateway *gateway;
    struct sqs_gateway *sqs;
    struct api_config api;
    struct kafka_port *kafka; /* NULL without --kafka */
    struct http *http;
    uint64_t started_at_ms; /* by the wall clock */

    size_t moved_bytes; /* of frames and disk jobs, since the loop last checked for idleness */
};

enum loop_end {
    LOOP_STOPPED,
    LOOP_REMOVED,
    LOOP_FAILED, /* the log says why */
};

enum loop_end loop_run(struct server *server);
