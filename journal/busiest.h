/* The tenants with the most messages enqueued and delivered in about the last minute.
 *
 * It keeps a fixed number of counters, by the method of Misra and Gries: a tenant that finds none
 * free lowers them all instead. So a tenant with more than its share of the traffic always has one,
 * and the counts are lower bounds. They live only in memory. */
#pragma once

#include "base/bytes.h"
#include "proto/arena.h"
#include "proto/client.pb-c.h"

struct busiest;

/* `*busiest` is made when it is first needed. */
void busiest_count(struct busiest **busiest, struct slice tenant, uint64_t now_ms, bool delivered);
void busiest_destroy(struct busiest *busiest);

/* The first LIMIT_BUSIEST_TENANTS, in the arena's memory. `busiest` may be NULL. */
Wire__TenantState **busiest_list(const struct busiest *busiest, uint64_t now_ms,
                                 struct arena *arena, size_t *count);
