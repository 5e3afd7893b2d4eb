/* The metrics of the partitions that a node owns: their groups, their holds and their tenants. */
#pragma once

#include "proto/stats.pb-c.h"
#include "server/monitoring/exposition.h"

void queue_metrics_expose(struct exposition *page, const Wire__Stats *stats);
