/* What a copy does with each kind of feed. Each is false if the task must wait, or has
 * failed. */
#pragma once

#include "partition/task.h"

bool copy_take_messages(struct partition_state *self, struct task *task, const Wire__Feed *feed);
bool copy_take_cut(struct partition_state *self, struct task *task, const Wire__Feed *feed);
bool copy_take_changes(struct partition_state *self, struct task *task, const Wire__Feed *feed);
