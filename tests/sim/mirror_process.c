#include "tests/sim/mirror_process.h"

#include "backup/mirror/mirror.h"
#include "base/ranges.h"
#include "tests/sim/network.h"

enum {
    SITES = 2,
    AMPLE_KEEP_BYTES = 1 << 30,
};

struct mirror_process {
    struct world *world;
    struct client *clients[SITES]; /* its own events run on the host of the first */
    struct mirror_config config;
    struct mirror_client *mirror; /* NULL while it is down */
    uint64_t step_due_us;
    uint32_t fault_gap_ms;
};

static struct host *host_of(const struct mirror_process *process, size_t site)
{
    return &process->world->hosts[client_host(process->clients[site])];
}

/* The event is void once the process is killed. */
static void send_to_self(struct mirror_process *process, uint64_t delay_us, struct event event)
{
    event.subject = process;
    world_send(process->world, HOST_NONE, client_host(process->clients[0]), delay_us, event);
}

/* ---- Running */

static void step_due(struct world *world, const struct event *event);

static void step_at(struct mirror_process *process, uint64_t due_us)
{
    uint64_t now_us = process->world->now_us;
    if (due_us >= process->step_due_us)
        return;
    process->step_due_us = due_us;
    send_to_self(process, greater(due_us, now_us) - now_us,
                 (struct event){.run = step_due, .number = due_us});
}

static void step_due(struct world *world, const struct event *event)
{
    (void)world;
    struct mirror_process *process = event->subject;
    if (event->number != process->step_due_us)
        return;
    process->step_due_us = NEVER;
    uint64_t deadline_ms = mirror_step(process->mirror, client_now_ms(process->clients[0]));
    for (size_t site = 0; site < SITES; site++)
        client_wake(process->clients[site]);
    if (deadline_ms != NEVER)
        step_at(process, (deadline_ms - 1) * MS);
}

static void step_soon(void *context)
{
    struct mirror_process *process = context;
    step_at(process, process->world->now_us);
}

static void report(void *context, const char *queue, const char *sentence)
{
    const struct mirror_process *process = context;
    TRACE(process->world, "%s says of %s: %s", host_of(process, 0)->name, queue ? queue : "itself",
          sentence);
}

static void start_due(struct world *world, const struct event *event)
{
    (void)world;
    struct mirror_process *process = event->subject;
    process->config.source = client_lend(process->clients[0], step_soon, process);
    process->config.target = client_lend(process->clients[1], step_soon, process);
    process->mirror = mirror_create(&process->config);
    process->step_due_us = NEVER;
    step_soon(process);
}

static void restart_after(struct mirror_process *process, uint64_t downtime_us)
{
    if (process->mirror)
        mirror_destroy(process->mirror);
    process->mirror = NULL;
    for (size_t site = 0; site < SITES; site++)
        client_kill(process->clients[site]);
    send_to_self(process, downtime_us, (struct event){.run = start_due});
}

/* ---- Faults */

static void cut_link(struct world *world, int host, uint64_t until_us)
{
    uint32_t directions = ONE_OF(world, 1, 2, 3);
    TRACE(world, "%s is partitioned until %.3f", world->hosts[host].name, (double)until_us / MS);
    for (int machine = 0; machine < MAX_MACHINES; machine++) {
        uint64_t *ways[] = {&world->hosts[host].deaf_until_us[machine],
                            &world->hosts[machine].deaf_until_us[host]};
        for (size_t i = 0; i < COUNT_OF(ways); i++)
            if (directions >> i & 1)
                *ways[i] = greater(*ways[i], until_us);
    }
}

static void strike(struct world *world, struct mirror_process *process)
{
    enum {
        KILL,
        FREEZE,
        RESET,
        CUT
    };
    uint64_t until_us =
        lesser(world->now_us + world_between(world, 1, ONE_OF(world, 20, 200, 200, 1200) * MS),
               world->faults_end_us);
    int host = client_host(process->clients[world_between(world, 0, SITES - 1)]);
    uint32_t fault = ONE_OF(world, KILL, KILL, FREEZE, RESET, RESET, CUT, CUT);
    if (fault == KILL)
        restart_after(process, until_us - world->now_us);
    else if (fault == RESET)
        network_reset(world, host, ONE_OF(world, 500, 1000));
    else if (fault == CUT)
        cut_link(world, host, until_us);
    for (size_t site = 0; fault == FREEZE && site < SITES; site++)
        host_of(process, site)->frozen_until_us =
            greater(host_of(process, site)->frozen_until_us, until_us);
    world->counters->mirrors_killed += fault == KILL;
    world->counters->mirror_link_faults += fault == RESET || fault == CUT;
}

static void fault_due(struct world *world, const struct event *event);

static void plan_fault(struct world *world, struct mirror_process *process)
{
    world_send(world, HOST_NONE, HOST_WORKLOAD,
               world_between(world, 1, 2 * MS * process->fault_gap_ms),
               (struct event){.run = fault_due, .subject = process});
}

static void fault_due(struct world *world, const struct event *event)
{
    struct mirror_process *process = event->subject;
    if (!world_faulty(world))
        return;
    if (process->mirror)
        strike(world, process);
    plan_fault(world, process);
}

/* ---- Its life */

struct mirror_process *mirror_process_create(struct world *world, char *const *names,
                                             size_t name_count)
{
    const struct shape *shape = &world->shape;
    struct mirror_process *process = NEW(struct mirror_process);
    process->world = world;
    process->clients[0] = client_create(world, "from");
    process->clients[1] = client_create(world, "to");
    process->config = (struct mirror_config){
        .names = names,
        .name_count = name_count,
        .keep_bytes = shape->small_keep_bytes ? shape->small_keep_bytes : AMPLE_KEEP_BYTES,
        .label = "standby",
        .prefix = COPY_PREFIX,
        .context = process,
        .report = report};
    process->fault_gap_ms = ONE_OF(world, 200, 500, 1500);
    /* A late start gives the cut something to hold. */
    uint64_t latest_us = ONE_OF(world, 0, shape->faults_ms / 2) * MS;
    send_to_self(process, world_between(world, 0, latest_us), (struct event){.run = start_due});
    plan_fault(world, process);
    return process;
}

void mirror_process_keep_all(struct mirror_process *process)
{
    if (process->config.keep_bytes == AMPLE_KEEP_BYTES)
        return;
    process->config.keep_bytes = AMPLE_KEEP_BYTES;
    restart_after(process, 0);
}

void mirror_process_destroy(struct mirror_process *process)
{
    if (process->mirror)
        mirror_destroy(process->mirror);
    for (size_t site = 0; site < SITES; site++)
        client_destroy(process->clients[site]);
    free(process);
}
