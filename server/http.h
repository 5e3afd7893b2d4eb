/* The HTTP port: /healthz says that the event loop turns, and /readyz that the node can serve. */
#ifndef SHARDQ_SERVER_HTTP_H
#define SHARDQ_SERVER_HTTP_H

struct evconnlistener;
struct evhttp;
struct node;

/* Takes `socket`. Release the result with evhttp_free(), before the node. */
struct evhttp *http_serve(struct evconnlistener *socket, struct node *node);

#endif
