/* The records of a group's last few redrives, which tell an operator how each went. The newest
 * describes the one under way, if there is one. */
#pragma once

#include "journal/groups/group.h"
#include "proto/journal.pb-c.h"

/* All zero if the group has had no redrive. */
struct redrive_record redrive_newest(const struct group *group);

/* The queue that the redrive under way sends to. Empty if each message goes back to its own. */
struct slice redrive_destination(const struct group *group);

/* To and from the journal's REDRIVE_NOTED. The encoded record borrows from `from`. */
Journal__RedriveRecord redrive_encode(const struct redrive_record *from);
void redrive_apply(struct group *group, const Journal__RedriveRecord *record);
