/* The metrics of the partitions that a node owns and that have mirrors, or are copies. */
#pragma once

#include "cluster/stats.h"
#include "server/monitoring/exposition.h"

void mirror_metrics_expose(struct exposition *page, const struct node *node,
                           const Wire__Stats *stats);
