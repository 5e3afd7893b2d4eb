/* What the ring's commands share. */
#pragma once

#include "cli/framework/command.h"
#include "ring/snapshot.h"

/* The cluster's current snapshot, or NULL after a report. Like any call of the client, this ends
 * the life of the client's last result. */
struct snapshot *fetch_snapshot(const struct invocation *call);

/* Reads a hash's name. If there is no such hash, it returns false after a report that names the
 * text as `origin`. */
bool read_hash(const char *origin, const char *text, enum ring_hash *hash);
