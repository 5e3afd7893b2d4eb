/* A MessageGroupId as the tenant of a standard queue.
 *
 * A queue is created without `fair`, and so pays nothing for it, until the first send that has a
 * group id. A native tenant ends at its key's first "/", whereas a whole group id is one tenant. So
 * each "/" is stored as U+2215, which no group id can hold and which is one character too.
 *
 * Both wait for the cluster's format, since an earlier node would hand the key out as it is stored.
 */
#pragma once

#include "gateway/sqs/job.h"

/* The key under which a message of that group is stored in the job's queue, and the reverse. */
struct slice tenants_key_of(struct sqs_job *job, struct slice group);
struct slice tenants_group_of(struct sqs_job *job, struct slice key);

/* Starts a call that has the job's queue made fair, if it needs that. The call does not wait for
 * the change, and its failure must be tolerated: the next send asks again. */
void tenants_make_fair(struct sqs_job *job);
