/* A process that runs the real backup/mirror/, with a client of each site. The one cluster is both
 * sites. While the faults last it is killed and frozen, and its two links fail by themselves. */
#pragma once

#include "tests/sim/client.h"

#define COPY_PREFIX "copy-"

/* `names` must outlive it. It starts at some time during the faults. */
struct mirror_process *mirror_process_create(struct world *world, char *const *names,
                                             size_t name_count);
void mirror_process_destroy(struct mirror_process *process);

/* Restarts it with room for all that a run writes, if it had less. */
void mirror_process_keep_all(struct mirror_process *process);
