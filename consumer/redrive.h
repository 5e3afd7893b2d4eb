/* A redrive while it runs. A redrive is an operator's order to send a group's dead letters on. The
 * group's `redrive` has the messages that are still to go, and transfer.c sends them. This file
 * keeps that to the order's rate, and keeps its record current. */
#pragma once

#include "journal/groups/redrives.h"
#include "journal/state.h"

/* How many messages the rate allows the next transfer. With 0, the next step is set for when it
 * allows some. */
size_t redrive_allowance(struct partition_state *self, const struct group *group);
void redrive_note_sent(const struct partition_state *self, struct group *group, uint64_t count);

/* These journal the record. A failure is a queue that was gone when its messages' turn came. */
void redrive_note(struct partition_state *self, const struct group *group,
                  const struct redrive_record *from);
void redrive_note_moved(struct partition_state *self, const struct group *group, uint64_t count);
void redrive_note_failure(struct partition_state *self, const struct group *group);
