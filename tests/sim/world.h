/* One run: virtual time, the events that are due, and the only source of chance. Whatever happens
 * is an event, and events run in the order (time, creation), so a seed decides everything. */
#pragma once

#include "base/bytes.h"
#include "base/heap.h"
#include "base/vector.h"
#include "tests/sim/counters.h"
#include "tests/sim/shape.h"

/* Hosts are numbered: machines first, the metadata store, one for the applications' timers,
 * and then clients. */
enum {
    MAX_MACHINES = 8,
    HOST_METADATA = MAX_MACHINES,
    HOST_WORKLOAD,
    HOST_FIRST_CLIENT,
    MAX_HOSTS = 40,
    HOST_NONE = 0xff,
};

#define MS UINT64_C(1000)
/* What a wall clock that is right shows when the run begins. */
#define WALL_START_MS UINT64_C(1800000000000)

struct host {
    char name[16];
    uint64_t life;            /* grows when its process ends, which voids that one's events */
    uint64_t frozen_until_us; /* its events wait until then */
    uint64_t deaf_until_us[MAX_HOSTS]; /* likewise those that come from one other host */
};

struct event {
    void (*run)(struct world *world, const struct event *event);
    void *subject;
    uint64_t number;
    void *payload;                  /* `run` takes it */
    void (*discard)(void *payload); /* if the event never runs; NULL is free() */
};

struct world {
    uint64_t seed;
    uint64_t random;
    bool tracing;
    uint64_t trace_hash;
    struct counters *counters;
    struct shape shape;

    uint64_t now_us;
    uint64_t tick;          /* orders what happens within a microsecond */
    uint64_t faults_end_us; /* 0 until they begin */
    struct heap events;
    struct host hosts[MAX_HOSTS];

    struct machine *machines[MAX_MACHINES];
    struct sim_network *network;
    struct metadata_store *metadata;
    struct faults *faults;
    struct admin *admin;
    struct rescuer *rescuer;
    struct model *model;
    struct copies *copies;
    struct observer *observer;
    struct paging *paging;
    struct workload *workload;
    struct history *history; /* this and the next only while there are mirrors */
    struct mirroring *mirroring;
};

/* An event of the world's own. */
void world_after(struct world *world, uint64_t delay_us, struct event event);
/* An event for the process now on host `to`, coming from host `from` or HOST_NONE. Those on one
 * way keep their order however long a freeze or a partition holds them up. */
void world_send(struct world *world, int from, int to, uint64_t delay_us, struct event event);
void world_run_next(struct world *world);
void world_run_for(struct world *world, uint64_t duration_us);
/* Freezes every host. Nothing runs meanwhile, so minutes pass at no cost. */
void world_suspend(struct world *world, uint64_t duration_us);
void world_discard_events(struct world *world);

/* A tick is a point in the order of all that happens: the time in its high bits, and a count in the
 * low ones. So two ticks always differ, and a tick can be compared with a time. */
enum {
    TICK_COUNT_BITS = 32
};

static inline uint64_t tick_at(uint64_t time_us)
{
    return time_us >> (64 - TICK_COUNT_BITS) ? UINT64_MAX : time_us << TICK_COUNT_BITS;
}

static inline uint64_t tick_us(uint64_t tick)
{
    return tick >> TICK_COUNT_BITS;
}

static inline uint64_t world_tick(struct world *world)
{
    return tick_at(world->now_us) | ++world->tick;
}

static inline bool world_has(const struct world *world, enum feature features)
{
    return world->shape.features & features;
}

static inline bool world_faulty(const struct world *world)
{
    return world->now_us < world->faults_end_us;
}

bool world_chance(struct world *world, uint32_t permille);
/* Both ends included. */
uint64_t world_between(struct world *world, uint64_t low, uint64_t high);
/* About `usual_us`, but for a stall now and then. */
uint64_t world_latency(struct world *world, uint32_t usual_us);

#define ONE_OF(world, ...)                           \
    ((const uint32_t[]){__VA_ARGS__})[world_between( \
        world, 0, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t) - 1)]

/* Adds to the trace hash. */
void world_record(struct world *world, struct slice bytes);

__attribute__((format(printf, 2, 3))) void world_trace(const struct world *world,
                                                       const char *format, ...);
#define TRACE(world, ...) ((world)->tracing ? world_trace(world, __VA_ARGS__) : (void)0)

/* Reports a violation and ends the process. */
__attribute__((format(printf, 2, 3))) _Noreturn void world_fail(const struct world *world,
                                                                const char *format, ...);
#define REQUIRE(world, condition, ...) ((condition) ? (void)0 : world_fail(world, __VA_ARGS__))
