/* Searching a group's messages for those that a wire.Selector matches. The search reads the log,
 * and no index, so it takes time in proportion to the group's backlog and no memory. It keeps its
 * place in the task, and ends at the last message that there was when it began. */
#pragma once

#include "consumer/scan.h"
#include "partition/task.h"

/* Whether the selector is within the limits. If not, the task fails. */
bool selector_check(struct partition_state *self, struct task *task,
                    const Wire__Selector *selector);

/* Moves the task's `searched` to the next match above `after_seq`, and reads it. NULL matches every
 * message. On FIND_DAMAGED, the damaged one is the message after `searched`. If the group has been
 * moved by a seek, the search begins again, with the task's `found` empty. */
enum finding selector_next(struct partition_state *self, struct task *task,
                           const struct group *group, const Wire__Selector *selector,
                           uint64_t after_seq, struct stored_message *message);

/* The same from the first message on. It passes over those that are damaged, since nothing can be
 * known of them. */
enum finding selector_next_intact(struct partition_state *self, struct task *task,
                                  const struct group *group, const Wire__Selector *selector,
                                  struct stored_message *message);
