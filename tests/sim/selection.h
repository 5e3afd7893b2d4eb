/* Selectors, and what the model takes them to match. */
#pragma once

#include "tests/sim/model.h"

/* Each condition is that of a message that has been sent to the queue, so that it often matches. */
struct selection selection_for_find(struct world *world, const struct queue_model *queue);
struct selection selection_for_redrive(struct world *world, const struct queue_model *source);

/* It borrows from the selection. */
Wire__Selector selection_on_wire(const struct selection *selection);

/* `origin_group` is the name of the group that a dead letter has failed in, and otherwise NULL. */
bool selection_matches(const struct selection *selection, uint64_t seq,
                       const struct message *message, const char *origin_group);
