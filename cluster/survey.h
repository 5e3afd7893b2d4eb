/* A survey asks every other node for the stats of its partitions, and keeps the answers for as long
 * as someone goes on asking. stats.h has the side that monitoring calls. */
#ifndef SHARDQ_CLUSTER_SURVEY_H
#define SHARDQ_CLUSTER_SURVEY_H

#include "cluster/state.h"

void survey_answer(struct node *node, uint64_t connection);
/* Takes over `arena`, in which the stats lie, if they are still wanted. */
void survey_take(struct node *node, struct peer *peer, const Wire__Stats *stats,
                 struct arena *arena);
void survey_expire(struct node *node);

#endif
