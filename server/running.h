/* A server's parts. server.c puts them together and takes them apart; loop.c runs them. */
#ifndef SHARDQ_SERVER_RUNNING_H
#define SHARDQ_SERVER_RUNNING_H

#include "cluster/node.h"
#include "server/disk/folder.h"
#include "server/security.h"
#include "server/settings.h"

struct server {
    struct settings settings;
    const char *program; /* as it was called */
    struct folder folder;
    struct event_base *base;
    struct security security;
    struct evconnlistener *client_socket; /* until the network has it */
    struct evconnlistener *http_socket;   /* until the HTTP server has it */
    struct disk *disk;
    struct metadata *metadata;
    struct network *network;
    struct thread_pool *pool;
    struct node *node;
    struct gateway *gateway;
    struct sqs_gateway *sqs;
    struct http *http;
    struct dashboard *dashboard;
    uint64_t started_at_ms; /* wall */

    size_t moved_bytes; /* in frames and disk jobs, since the loop last looked */
};

enum loop_end {
    LOOP_STOPPED,
    LOOP_REMOVED,
    LOOP_FAILED, /* the log says why */
};

enum loop_end loop_run(struct server *server);

#endif
