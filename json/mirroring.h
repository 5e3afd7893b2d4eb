/* A queue's mirrors, and its state as a copy, in the JSON of the commands and of the HTTP API. */
#pragma once

#include "base/bytes.h"
#include "proto/mirroring.h"

enum json_durations {
    JSON_IN_SECONDS,
    JSON_IN_MS, /* and their names end in "_ms" */
};

/* Adds `mirrors`, `handed_over` and `copy` to the object that is open. */
void json_put_mirroring(struct buffer *out, const Wire__Queue *queue, const struct mirroring *sum,
                        enum json_durations unit);
