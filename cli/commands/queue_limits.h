/* The part of `queue show` that is about a queue's limits: its stored bytes, what holds it back,
 * and its busiest tenants, each gathered over its partitions. */
#pragma once

#include "cli/commands/queue_view.h"
#include "cli/framework/table.h"

/* Sets stored_bytes, holds and tenants in the queue's object, and stored_bytes in a partition's. */
void queue_limits_json(json_t *object, struct queue_view view);
void partition_limits_json(json_t *object, struct queue_view view, size_t partition);

/* Adds the rows of the stored bytes and the holds, if there are any, to a table of two columns. */
void queue_limits_add_rows(struct table *table, struct queue_view view);
/* Prints a table and an empty line, or nothing if the owners name no tenant. */
void queue_limits_print_tenants(struct queue_view view);
