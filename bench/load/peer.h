/* What the driver needs of a peer: each load program is the driver and one implementation of this.
 * A sender or receiver is a connection, used by one thread. Any error ends in plan_fail(). */
#pragma once

#include "base/bytes.h"
#include "bench/load/plan.h"

struct drain;

/* A new, empty, durable queue with plan->replicas copies. The plan outlives it. */
struct queue *queue_create(const struct plan *plan);
void queue_delete(struct queue *queue);

/* A `prompt` sender holds nothing back. Any other may, until sender_wait(). */
struct sender *sender_open(struct queue *queue, bool prompt);
void sender_send(struct sender *sender, struct slice body, bool last);
/* Waits for an answer, and returns how many of this sender's messages are acknowledged so far. */
uint64_t sender_wait(struct sender *sender);
void sender_close(struct sender *sender);

struct receiver *receiver_open(struct queue *queue);
/* Hands over the next body, or several. Earlier ones are acknowledged along the way. */
void receiver_deliver(struct receiver *receiver, struct drain *drain);
/* The driver's. The body is needed only during the call. */
void drain_take(struct drain *drain, struct slice body);
/* Acknowledges the rest, waits until the peer has heard that, and frees the receiver. */
void receiver_finish(struct receiver *receiver);
