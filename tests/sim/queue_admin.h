/* The operator of one queue. While the faults last it purges, skips, seeks, pauses, resumes and
 * deletes a group, as far as the seed has those features, one call at a time. */
#pragma once

#include "tests/sim/workload.h"

bool queue_admin_needed(const struct world *world);
struct queue_admin *queue_admin_create(struct world *world, struct queue_model *queue);
void queue_admin_destroy(struct queue_admin *admin);

/* It has no call open, and has resumed the queue. */
bool queue_admin_done(const struct queue_admin *admin);
/* An update is not numbered, so a pause that was sent twice may run again after the resume. If that
 * can be, this runs the world until the queue has been resumed once more. */
void queue_admin_undo_late_pause(struct world *world, struct queue_admin *admin);
