/* Keeping a copy's record, and its feeds in their order. */
#pragma once

#include "partition/task.h"

/* Journals the record, with what the owner has learnt since the last. */
void copy_note(struct partition_state *self, Journal__CopyRecord record);
void copy_break(struct partition_state *self, Wire__Break cause);

/* For a feed that has overtaken one that it needs. In time the task fails. It is always false. */
bool copy_await_earlier(struct partition_state *self, struct task *task);
/* For a feed that no source would send. It is always false. */
bool copy_fail_malformed(struct partition_state *self, struct task *task, const char *why);
