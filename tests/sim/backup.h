/* One backup of a queue, under the faults: it exports the queue, imports that under another name,
 * and drains the copy. It takes the steps of docs/protocol.md itself, since `backup/` blocks on
 * sockets and files. */
#pragma once

#include "tests/sim/workload.h"

#define IMPORTED_QUEUE "imported"

struct backup *backup_create(struct world *world, struct queue_model *queue);
void backup_destroy(struct backup *backup);

bool backup_done(const struct backup *backup);
/* After the audit of the queue that it exported. */
void backup_audit(struct world *world, const struct backup *backup);
