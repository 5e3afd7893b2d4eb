/* Follows the pages that a run's partitions write, and aims crashes at their merges. Every run must
 * spill, merge, and lose an owner in the middle of a merge. */
#pragma once

#include "tests/sim/world.h"

struct coordinator;
struct node;
struct partition_state;

void paging_create(struct world *world);
void paging_destroy(struct world *world);

/* What checks.c sees an owner do: write a run, take its merges a step further, and load a journal.
 */
void paging_run_added(struct world *world, bool merged);
void paging_tended(struct world *world, const struct partition_state *state);
void paging_loaded(struct world *world, const struct partition_state *state);

/* These check that no partition that yields is put off for two steps of its node in a row. */
void paging_coordinator_steps(struct world *world, const struct coordinator *coordinator);
void paging_node_stepped(struct world *world, const struct node *node);

/* What the run has yet to do, or NULL. */
const char *paging_lack(const struct world *world);
/* Whether some partition's last step has left a merge under way. */
bool paging_any_merge(const struct world *world);
