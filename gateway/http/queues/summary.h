/* What the routes about queues share: a queue's record as JSON, and the names of its settings. */
#pragma once

#include "base/units.h"
#include "gateway/http/job.h"
#include "proto/holds.h"
#include "proto/settings.h"

/* A duration is in seconds here, so its name has no "_ms". */
struct phrase summary_setting_name(const struct setting *setting);

/* Each adds fields to the object that is open. */
void summary_put(struct buffer *out, const Wire__Queue *queue);
void summary_put_hold(struct buffer *out, const struct hold_kind *kind);

/* The last step of a route whose call has changed the queue's record. */
api_step summary_write_changed;
