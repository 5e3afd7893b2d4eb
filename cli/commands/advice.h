/* What a command adds on standard error when its result alone would mislead, because the user has
 * probably named the wrong group, queue or option. Each function is about the queue that is the
 * command's first argument. It looks that queue up, and says nothing if it cannot. */
#pragma once

#include "cli/framework/command.h"
#include "client/shardq.h"

/* Names each pause that keeps messages from `group`, or from any group if that is NULL. Returns
 * the status of the look-up. */
shardq_status advise_of_pauses(shardq_client *client, const char *queue, const char *group);

/* Names the groups other than `group` that have messages. */
void advise_of_other_groups(const struct invocation *call, const char *group);

/* Names the queue's dead-letter queue, if it has one. */
void advise_of_dead_letter_queue(const struct invocation *call);

/* Names the option that was probably meant, after a choice of messages has ended with `status`. */
void advise_of_selector(const struct invocation *call, const shardq_selector *selector,
                        shardq_status status);
