/* What a partition refuses because a mirror has it stand still: as a copy that has not been
 * promoted, or as a source that has been handed over to its copy. Both can still be looked at. */
#pragma once

#include "partition/task.h"

/* Whether the operation is to be given to mirror_refuse(). A source that has stopped still answers
 * the repeat of a request that ran before, so it refuses new messages only where it would append
 * them, and a settle only where that is not the case already.
 */
bool mirror_refuses(const struct partition_state *self, Wire__Request__OpCase op);
task_handler mirror_refuse;
