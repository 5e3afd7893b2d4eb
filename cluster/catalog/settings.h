/* Applying a request to a queue's settings, by the table in proto/settings.h.
 *
 * These functions keep no state. Those that return text return NULL if the result may be stored,
 * and otherwise the reason to refuse it, after which `settings` must be thrown away. The changed
 * settings point into the request. */
#pragma once

#include "proto/arena.h"
#include "proto/metadata.pb-c.h"
#include "proto/settings.h"

/* Sets the fields that `put` lists, and then checks all the settings. If `update` is set, the
 * queue exists already, and its fixed settings must stay as they are. */
const char *settings_change(Wire__Settings *settings, const Wire__PutQueue *put, bool update,
                            const Wire__ClusterRecord *cluster);
/* Sets and removes the labels that `put` names one by one. The new list lies in `arena`. */
const char *settings_relabel(Wire__Settings *settings, const Wire__PutQueue *put,
                             struct arena *arena);
bool settings_equal(const Wire__Settings *a, const Wire__Settings *b);
