/* Clients inside the server: client sessions whose one connection is a pair of queues to this node,
 * which forwards to other owners. With them an HTTP handler makes native calls, under the same
 * rights and limits as any client, and without blocking the loop.
 *
 * Frames only queue. local_step() moves them, so neither side is called from the other's callback.
 */
#ifndef SHARDQ_SERVER_LOCAL_H
#define SHARDQ_SERVER_LOCAL_H

#include "client/core/session.h"

struct local;
struct local_client;
struct node;

/* Tells these connections' ids from those of sockets. */
#define LOCAL_CONNECTION_BIT ((uint64_t)1 << 47)

/* `address` is the node's own, as advertised, and is borrowed for good. */
struct local *local_create(struct node *node, const char *address);
/* After every client is closed, and after the node, which may close connections as it goes. */
void local_destroy(struct local *local);

/* As in struct node_io, for ids with LOCAL_CONNECTION_BIT. */
void local_send(struct local *local, uint64_t id, struct frame *frame);
void local_close(struct local *local, uint64_t id);

/* Gives the clients their answers and the node their requests. Returns the steady_ms by which it
 * and node_step() must be called again. */
uint64_t local_step(struct local *local, struct instant now);

/* Text is copied. */
struct local_client_config {
    const char *key_id;  /* whose rights it has, on a node that has keys */
    const char *name;    /* shown as a lease's holder */
    uint32_t timeout_ms; /* how long a call goes on without progress */
    /* Gets each call that has finished, and must see to client_call_free(). It may start calls. */
    void (*finished)(void *context, struct client_call *call);
    void *context;
};

struct local_client *local_client_open(struct local *local,
                                       const struct local_client_config *config);
/* Frees all its calls, finished or not. Not from within a `finished` callback. */
void local_client_close(struct local_client *client);

/* As client_call_start(), but never NULL, and client_call_cut_short(). */
struct client_call *local_client_call(struct local_client *client,
                                      const struct client_request *request);
void local_client_cut_short(struct local_client *client, struct client_call *call);

#endif
