/* A producer: it pipelines atomic batches, and checks that they are stored in the order it sent
 * them and that none slips past one that was refused. */
#pragma once

#include "tests/sim/workload.h"

struct producer_style {
    uint32_t keys; /* how many different ones; 0 for none */
    bool dedup_ids;
    bool delays;
    uint32_t batches; /* about how many it sends */
    bool for_pages;   /* it keeps that pace, but only until the run has paged enough */
};

struct producer *producer_create(struct world *world, struct client *client,
                                 struct queue_model *queue, struct producer_style style);
void producer_destroy(struct producer *producer);

void producer_burst(struct world *world, struct producer *producer);
bool producer_done(const struct producer *producer);
