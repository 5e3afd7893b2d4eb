/* A consumer of one group. It peeks, dequeues or receives; and until the workload drains it nacks,
 * extends, lets leases lapse and acks too late. */
#pragma once

#include "tests/sim/workload.h"

struct consumer_style {
    uint32_t group;
    uint32_t lease_permille; /* of its takes */
    bool chained;            /* it pipelines its takes */
    bool lazy;               /* it only peeks until the workload drains, so a backlog builds up */
    bool for_pages;          /* it hardly pauses until the run has paged enough */
};

struct consumer *consumer_create(struct world *world, struct client *client,
                                 struct queue_model *queue, struct consumer_style style);
void consumer_destroy(struct consumer *consumer);

/* Cuts its pause short. */
void consumer_wake(struct world *world, struct consumer *consumer);
/* One take from each partition, which also tells its owner that all earlier answers have arrived.
 */
void consumer_take_last(struct world *world, struct consumer *consumer);
