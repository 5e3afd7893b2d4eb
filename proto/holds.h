/* What people are told of each Hold of client.proto: a limit that holds a partition's work back.
 * `status`, `queue show`, the log, the metrics and the dashboard all take their words from here. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    /* The kind that stands for every Hold which a newer node has and this version lacks. */
    HOLD_KIND_UNKNOWN = 13,
    HOLD_KINDS,
};

struct hold_kind {
    const char *name; /* in JSON, in a metric's label and in the clients */
    const char *cause;
    const char *remedy;
    bool throttle; /* work goes on, at the pace that the queue's settings ask for */
};

/* By the number of the Hold. */
extern const struct hold_kind hold_kinds[HOLD_KINDS];

static inline unsigned hold_kind_of(uint32_t hold)
{
    return hold < HOLD_KIND_UNKNOWN ? hold : HOLD_KIND_UNKNOWN;
}

/* `holds` is a set as it is on the wire. */
static inline bool holds_have(uint32_t holds, unsigned kind)
{
    return kind == HOLD_KIND_UNKNOWN ? holds >> kind != 0 : holds >> kind & 1;
}
