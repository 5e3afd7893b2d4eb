/* The applications of a run: its queues, and the producers and consumers on them. */
#pragma once

#include "tests/sim/client.h"
#include "tests/sim/model.h"

enum workload_phase {
    WORKLOAD_MIXED,    /* producers send while faults last, and consumers misbehave */
    WORKLOAD_DRAINING, /* every consumer works, and well */
    WORKLOAD_ENDING,   /* no call is begun */
};

struct workload {
    enum workload_phase phase;
    uint32_t open_calls; /* with the settles that are yet to be sent */
    VECTOR(struct client *) clients;
    VECTOR(struct client *) mortal_clients; /* those of them that may be killed */
    VECTOR(struct queue_admin *) queue_admins;
    VECTOR(struct producer *) producers;
    VECTOR(struct consumer *) consumers;
    VECTOR(struct queue_model *) queues;
    struct queue_operator *queue_operator;
    struct backup *backup;
    bool paged_queue_beside; /* there are other queues than that, and bursts go to those */
};

/* Chooses the queues, and runs the world until they are created. */
void workload_create(struct world *world);
/* The same with only the paged queue, whose leases spill until paging.h lacks nothing. */
void workload_create_paged(struct world *world);
void workload_destroy(struct world *world);

/* Runs the world until it has made a queue that has no model. It chooses the stripe. */
const Wire__Queue *workload_put_queue(struct world *world, const char *name,
                                      Wire__Settings *settings);

/* An event that is void once the workload is destroyed. */
static inline void workload_after(struct world *world, uint64_t delay_us, struct event event)
{
    world_send(world, HOST_NONE, HOST_WORKLOAD, delay_us, event);
}

/* Makes a producer send now, so that a fault meets work in flight. */
void workload_burst(struct world *world);
/* Whether every producer is done, having had a batch stored since the faults ended. */
bool workload_produced(const struct world *world);
void workload_drain(struct world *world);
/* Asks the owners whether all queues are empty. If not, gives the name of one that is not. */
const char *workload_find_backlog(struct world *world);
/* These two once no call is open. */
void workload_take_last(struct world *world);
void workload_audit(struct world *world);

/* The model of the queue that has answered a call on `queue`'s name. */
struct queue_model *workload_answering(struct world *world, struct queue_model *queue,
                                       const struct client_result *result, uint64_t asked_tick);
/* Whether the queue's deletion can explain a failure. */
bool workload_excuses(const struct queue_model *queue, const struct client_result *result);
