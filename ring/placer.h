/* The ring and the schemes it is compared with, behind one interface, for the simulation. So that
 * the comparison is fair, each follows the weights and uses distinct zones while there are any. */
#pragma once

#include "ring/snapshot.h"

enum scheme {
    SCHEME_RING,
    SCHEME_MODULO,
    SCHEME_RENDEZVOUS,
    SCHEME_JUMP,
    SCHEME_COUNT,
};

const char *scheme_name(enum scheme scheme);

/* `plan` is one that snapshot_build() accepts, and outlives the placer. */
struct placer *placer_create(enum scheme scheme, const struct snapshot_plan *plan);
void placer_free(struct placer *placer);

/* Puts plan->replicas distinct indexes into plan->members in `members`. */
void placer_place(struct placer *placer, struct slice key, uint16_t *members);

/* Whether two of the members that a key was given are in one zone. */
bool placer_shares_zone(const struct placer *placer, const uint16_t *members);
