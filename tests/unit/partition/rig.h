/* One coordinator on a scripted ledger and a virtual clock, with a client that speaks in text.
 * Messages are words: "body", "key:body", and either with "#dedup-id" after it. */
#pragma once

#include "partition/coordinator.h"
#include "proto/arena.h"
#include "proto/binary.h"
#include "proto/formats.h"
#include "tests/unit/partition/scripted_ledger.h"
#include "tests/unit/suite.h"

/* An initialiser: WIRE(take, .max_count = 1). */
#define WIRE(type, ...)                                                           \
    {                                                                             \
        .base = PROTOBUF_C_MESSAGE_INIT(&wire__##type##__descriptor), __VA_ARGS__ \
    }

#define SETTINGS(...) ((Wire__Settings)WIRE(settings, __VA_ARGS__))
#define TO_DEAD .dead_letter = {4, (uint8_t *)"dead"}

struct rig_exchange {
    struct call call;
    const Wire__Response *response; /* NULL until it is answered */
};

struct rig {
    struct coordinator_env env;
    struct ledger ledger;
    struct coordinator *coordinator;
    struct instant now;
    uint64_t wake_ms;
    Wire__Queue queue;
    Wire__Settings settings;
    Wire__Group groups[2];
    Wire__Group *group_list[2];
    struct arena arena; /* of requests, responses and texts */

    struct rig *peer;               /* the only other queue */
    const Wire__Transfer *transfer; /* sent, and not yet delivered */

    uint64_t session;
    uint64_t enqueues; /* the last numbers used */
    uint64_t others;
    const char *group;
    bool any_delivery;  /* for its settles */
    const char *reason; /* likewise */
    bool unchecked;     /* the state is too large to check after every step */
};

/* With the group "default", and a session. */
struct rig *rig_create(const char *name, Wire__Settings settings);
/* Checks that the node's budgets are whole again. */
void rig_destroy(struct rig *rig);
void rig_add_group(struct rig *rig, const char *name);
/* The queue "dead", as the peer. */
struct rig *rig_add_dead_letter_queue(struct rig *rig);
void rig_reconfigure(struct rig *rig);

/* One step, in which nothing commits. */
void rig_step(struct rig *rig);
/* Steps, commits, fetches and confirms until nothing more happens. */
void rig_settle(struct rig *rig);
/* Lets time pass, and steps only when the coordinator has asked for it. */
void rig_pass(struct rig *rig, uint64_t duration_ms);
/* A new owner, without what was not committed. */
void rig_take_over(struct rig *rig);
/* Carries the transfer to the peer, and the peer's answer back if `answered`. */
void rig_deliver(struct rig *rig, bool answered);

/* Requests. A numbered one takes the next number, and settles all before it. */
Wire__Request rig_request(struct rig *rig, Wire__Request__OpCase op, const void *message);
Wire__Request rig_enqueue_request(struct rig *rig, const char *words);
Wire__Request rig_take_request(struct rig *rig, Wire__Take take);

struct rig_exchange *rig_send(struct rig *rig, Wire__Request request);
const Wire__Response *rig_ask(struct rig *rig, Wire__Request request);
/* The same, for a request that must succeed. */
const Wire__Response *rig_do(struct rig *rig, Wire__Request request);

/* Has the node work for another queue too, or no more. */
void rig_share_the_node(struct rig *rig, bool shared);

void rig_open_session(struct rig *rig);
const Wire__Enqueued *rig_enqueue(struct rig *rig, const char *words);
/* `count` copies of the words, in which each "%" stands for the copy's number, from `first` on. */
const char *rig_numbered(struct rig *rig, const char *words, int first, int count);
const Wire__Messages *rig_receive(struct rig *rig, uint32_t count);
const char *rig_receive_text(struct rig *rig, uint32_t count);
const char *rig_dequeue(struct rig *rig, uint32_t count);
const char *rig_peek(struct rig *rig);
/* Settles all of the messages, and returns how many receipts were stale. */
size_t rig_settle_all(struct rig *rig, const Wire__Messages *messages, Wire__Settle__Action action,
                      uint32_t duration_ms);
const Wire__PartitionState *rig_describe(struct rig *rig);
const Wire__BlockedKeys *rig_list_blocked(struct rig *rig);

/* The bodies, with spaces between them. */
const char *rig_text(struct rig *rig, const Wire__Messages *messages);
const char *rig_id(struct rig *rig, const Wire__Messages *messages, size_t index);

#define ACK WIRE__SETTLE__ACTION__ACK
#define NACK WIRE__SETTLE__ACTION__NACK
#define EXTEND WIRE__SETTLE__ACTION__EXTEND
