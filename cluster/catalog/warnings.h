/* The combinations of settings under which an acknowledged message may not be delivered.
 *
 * Each has its uses, and programs that set them must keep working, so none is refused. A request is
 * warned of those that involve a setting which it names. docs/work-queues.md has the table. */
#pragma once

#include "cluster/catalog/catalog.h"

/* Adds static sentences to the response's warnings, whose array lies in `arena`. `settings` are the
 * queue's after `put`, and `ttl_shortened` says that this lowered or introduced its ttl. */
void warnings_add(Wire__Response *response, struct arena *arena, const struct catalog *catalog,
                  const Wire__PutQueue *put, const Wire__Settings *settings, bool ttl_shortened);
