/* What queues.c and imports.c, which both write queues' records, have of each other and of
 * rights.c. */
#ifndef SHARDQ_CLUSTER_CATALOG_QUEUES_H
#define SHARDQ_CLUSTER_CATALOG_QUEUES_H

#include "cluster/state.h"

/* After either write the request is decided again. A new queue is given its id. */
void queues_write_new(struct node *node, struct request *request, Wire__Queue queue);
void queues_write_changed(struct node *node, struct request *request, Wire__Queue queue,
                          uint32_t new_groups);
void queues_answer(struct node *node, struct request *request, const Wire__Queue *queue);

/* `queue` is the live one of that name, or NULL. */
void imports_decide(struct node *node, struct request *request, const Wire__Queue *queue);

/* Whether the caller may name that dead-letter queue. If not, the request is refused and freed. */
bool rights_admit_dead_letter(struct node *node, struct request *request, struct slice name);

#endif
