#include "ring/placer.h"

#include "base/invariant.h"
#include "base/random.h"
#include "base/vector.h"
#include "ring/ring.h"

#include <math.h>

struct candidate {
    uint64_t id_hash;
    uint16_t zone; /* the index of its zone's first member */
    double score;  /* rendezvous: for the key in hand */
};

struct placer {
    enum scheme scheme;
    const struct snapshot_plan *plan;
    struct ring *ring;
    struct candidate *candidates;
    size_t zone_count;
    VECTOR(uint16_t) buckets; /* modulo and jump: each member, as many times as its weight */
};

const char *scheme_name(enum scheme scheme)
{
    static const char *const names[SCHEME_COUNT] = {"ring", "modulo", "rendezvous", "jump"};
    return names[scheme];
}

static uint16_t first_of_zone(const struct snapshot_member *members, uint16_t index)
{
    for (uint16_t earlier = 0; earlier < index && members[index].zone[0]; earlier++)
        if (strcmp(members[earlier].zone, members[index].zone) == 0)
            return earlier;
    return index;
}

struct placer *placer_create(enum scheme scheme, const struct snapshot_plan *plan)
{
    struct placer *placer = NEW(struct placer);
    placer->scheme = scheme;
    placer->plan = plan;
    placer->candidates = memory_zeroed(plan->member_count, sizeof(struct candidate));
    for (size_t i = 0; i < plan->member_count; i++) {
        struct candidate *candidate = &placer->candidates[i];
        candidate->id_hash = snapshot_position(plan, slice_of_text(plan->members[i].id));
        candidate->zone = first_of_zone(plan->members, (uint16_t)i);
        placer->zone_count += candidate->zone == i;
        for (uint32_t copy = 0; copy < plan->members[i].weight; copy++)
            VECTOR_PUSH(&placer->buckets, (uint16_t)i);
    }
    if (scheme == SCHEME_RING) {
        const char *error = NULL;
        placer->ring = snapshot_plan_ring(plan, &error);
        INVARIANT(placer->ring);
    }
    return placer;
}

void placer_free(struct placer *placer)
{
    ring_free(placer->ring);
    free(placer->candidates);
    VECTOR_FREE(&placer->buckets);
    free(placer);
}

static bool zone_among(const struct placer *placer, uint16_t member, const uint16_t *others,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (placer->candidates[others[i]].zone == placer->candidates[member].zone)
            return true;
    return false;
}

bool placer_shares_zone(const struct placer *placer, const uint16_t *members)
{
    for (size_t i = 1; i < placer->plan->replicas; i++)
        if (zone_among(placer, members[i], members, i))
            return true;
    return false;
}

static bool may_follow(const struct placer *placer, uint16_t member, const uint16_t *chosen,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (chosen[i] == member)
            return false;
    return count >= placer->zone_count || !zone_among(placer, member, chosen, count);
}

/* Above 0 and at most 1. */
static double fraction(uint64_t *state)
{
    return (double)((random_next(state) >> 11) + 1) * 0x1p-53;
}

/* Jump hashing: the last bucket that a key would have jumped to as the buckets were added. */
static size_t jump(uint64_t state, size_t buckets)
{
    size_t bucket = 0;
    for (;;) {
        double next = (double)(bucket + 1) / fraction(&state);
        if (next >= (double)buckets)
            return bucket;
        bucket = (size_t)next;
    }
}

/* Modulo and jump give one bucket for a hash, so further replicas hash again. */
static void place_by_draws(const struct placer *placer, uint64_t hash, uint16_t *members)
{
    size_t buckets = placer->buckets.count;
    for (size_t count = 0; count < placer->plan->replicas;) {
        uint64_t draw = random_next(&hash);
        size_t bucket = placer->scheme == SCHEME_JUMP ? jump(draw, buckets) : draw % buckets;
        if (may_follow(placer, placer->buckets.items[bucket], members, count))
            members[count++] = placer->buckets.items[bucket];
    }
}

/* Rendezvous hashing: every member scores the key, and the highest scores win. */
static void place_by_scores(struct placer *placer, uint64_t hash, uint16_t *members)
{
    const struct snapshot_plan *plan = placer->plan;
    for (size_t i = 0; i < plan->member_count; i++) {
        uint64_t pair = hash ^ placer->candidates[i].id_hash;
        placer->candidates[i].score = log(fraction(&pair)) / plan->members[i].weight;
    }
    for (size_t count = 0; count < plan->replicas; count++) {
        double best = -INFINITY;
        for (size_t i = 0; i < plan->member_count; i++) {
            if (placer->candidates[i].score > best &&
                may_follow(placer, (uint16_t)i, members, count)) {
                best = placer->candidates[i].score;
                members[count] = (uint16_t)i;
            }
        }
    }
}

void placer_place(struct placer *placer, struct slice key, uint16_t *members)
{
    if (placer->scheme == SCHEME_RING)
        ring_get_replicas(placer->ring, key, placer->plan->replicas, members);
    else if (placer->scheme == SCHEME_RENDEZVOUS)
        place_by_scores(placer, snapshot_position(placer->plan, key), members);
    else
        place_by_draws(placer, snapshot_position(placer->plan, key), members);
}
