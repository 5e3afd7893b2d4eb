#include "tests/sim/machine.h"

#include "base/random.h"
#include "tests/sim/disk.h"
#include "tests/sim/metadata_store.h"
#include "tests/sim/monitor.h"
#include "tests/sim/network.h"
#include "tests/sim/paging.h"

#include <stdio.h>

enum {
    STEADY_SPREAD_MS = 100000, /* so that no two machines' steady clocks can be compared */
    SHORTEST_SLEEP_US = 20,
};

static uint64_t steady_start_ms(const struct machine *machine)
{
    return 1 + (uint64_t)machine->host * STEADY_SPREAD_MS;
}

static struct instant clock_of(const struct machine *machine)
{
    uint64_t now_ms = machine->world->now_us / MS;
    return (struct instant){steady_start_ms(machine) + now_ms,
                            WALL_START_MS + now_ms + (uint64_t)machine->clock_offset_ms};
}

static void restart_due(struct world *world, const struct event *event)
{
    (void)world;
    machine_start(event->subject);
}

static void end_process(struct machine *machine, bool clean, uint64_t silence_us,
                        uint64_t downtime_us)
{
    struct world *world = machine->world;
    struct host *host = &world->hosts[machine->host];
    network_detach(world, machine->host, silence_us);
    node_destroy(machine->node);
    machine->node = NULL;
    disk_close(machine->disk, clean);
    host->life++;
    host->frozen_until_us = 0;
    if (downtime_us != NEVER)
        world_send(world, HOST_NONE, machine->host, downtime_us,
                   (struct event){.run = restart_due, .subject = machine});
}

static void follow_phase(struct machine *machine)
{
    struct world *world = machine->world;
    enum node_phase phase = node_phase(machine->node);
    if (phase == NODE_REFUSED)
        world_fail(world, "%s was refused: %s", machine_name(machine), node_problem(machine->node));
    if (phase == NODE_RUNNING && !machine->registered) {
        machine->registered = true;
        machine->registered_us = world->now_us;
        machine->incarnations++;
    } else if (phase == NODE_OUTDATED) {
        REQUIRE(world, disk_is_old_copy(machine->disk), "%s takes its store for an old copy",
                machine_name(machine));
        TRACE(world, "%s sets its old copy aside", machine_name(machine));
        end_process(machine, false, 0, MS);
        disk_replace(machine->disk);
    } else if (phase == NODE_STOPPED) {
        TRACE(world, "%s has stopped", machine_name(machine));
        world->counters->clean_stops++;
        end_process(machine, true, 0, machine->downtime_us);
    } else if (phase == NODE_REMOVED) {
        TRACE(world, "%s is removed, and deletes its store", machine_name(machine));
        world->counters->nodes_removed++;
        end_process(machine, true, 0, NEVER);
        disk_replace(machine->disk);
        machine->installed = false;
    }
}

static void step_due(struct world *world, const struct event *event);

/* One timer counts at a time: the earliest. */
static void step_at(struct machine *machine, uint64_t due_us)
{
    if (due_us >= machine->step_due_us)
        return;
    machine->step_due_us = due_us;
    world_send(machine->world, HOST_NONE, machine->host, due_us - machine->world->now_us,
               (struct event){.run = step_due, .subject = machine, .number = due_us});
}

static void step_due(struct world *world, const struct event *event)
{
    struct machine *machine = event->subject;
    if (event->number != machine->step_due_us)
        return;
    machine->step_due_us = NEVER;
    struct instant now = clock_of(machine);
    monitor_look(machine, now);
    uint64_t deadline_ms = node_step(machine->node, now);
    paging_node_stepped(world, machine->node);
    if (deadline_ms <= now.steady_ms)
        step_at(machine, world->now_us + SHORTEST_SLEEP_US);
    else if (deadline_ms != NEVER)
        step_at(machine, (deadline_ms - steady_start_ms(machine)) * MS);
    follow_phase(machine);
}

/* A step may lag, so that several events share it. */
static void wake(struct machine *machine)
{
    struct world *world = machine->world;
    step_at(machine, world->now_us + world_between(world, 0, world->shape.network_us / 2));
}

static void frame_received(void *context, uint64_t connection, struct slice message,
                           struct payload *payload)
{
    struct machine *machine = context;
    node_frame(machine->node, clock_of(machine), connection, message, payload);
    wake(machine);
}

static void connection_closed(void *context, uint64_t connection)
{
    struct machine *machine = context;
    node_closed(machine->node, clock_of(machine), connection);
    wake(machine);
}

void machine_disk_done(struct machine *machine, struct broker_job *job)
{
    node_disk_done(machine->node, clock_of(machine), job);
    wake(machine);
}

void machine_disk_changed(struct machine *machine, struct node_disk disk)
{
    node_disk_changed(machine->node, disk);
    wake(machine);
}

void machine_metadata_done(struct machine *machine, const struct metadata_result *result)
{
    node_metadata_done(machine->node, clock_of(machine), result);
    wake(machine);
}

void machine_metadata_changed(struct machine *machine, const struct metadata_item *item)
{
    node_metadata_changed(machine->node, clock_of(machine), item);
    wake(machine);
}

static uint64_t io_dial(void *context, const char *address)
{
    const struct machine *machine = context;
    return network_dial(machine->world, machine->host, address);
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    const struct machine *machine = context;
    network_send(machine->world, connection, frame);
}

static void io_close(void *context, uint64_t connection)
{
    const struct machine *machine = context;
    network_close(machine->world, connection);
}

static void io_disk(void *context, struct broker_job *job)
{
    const struct machine *machine = context;
    disk_submit(machine->disk, job);
}

static void io_metadata(void *context, const struct metadata_request *request)
{
    const struct machine *machine = context;
    metadata_store_submit(machine->world, machine->host, request);
}

static void io_bind(void *context, uint64_t cluster_id)
{
    struct machine *machine = context;
    machine->cluster_id = cluster_id;
}

static void io_log(void *context, enum node_log_level level, const char *text)
{
    static const char *const levels[] = {"info", "warning", "error"};
    const struct machine *machine = context;
    TRACE(machine->world, "%s logs %s: %s", machine_name(machine), levels[level], text);
}

/* Threads would reach the partitions in any order. */
static void io_spread(void *context, void (*work)(void *argument, size_t index), void *argument,
                      size_t count)
{
    const struct machine *machine = context;
    size_t first = random_below(&machine->world->random, count);
    for (size_t i = 0; i < count; i++)
        work(argument, (first + i) % count);
}

static struct node_config configure(struct machine *machine)
{
    const struct shape *shape = &machine->world->shape;
    return (struct node_config){
        .id = machine_name(machine),
        .address = machine->address,
        .zone = machine->zone,
        .weight = machine->weight,
        .broker = machine->broker,
        .sequencer = machine->sequencer,
        .standalone = shape->standalone,
        .shards = shape->shards,
        .replicas = shape->replicas,
        .vnodes = shape->vnodes,
        .cluster_id = machine->cluster_id,
        .store_id = disk_store_id(machine->disk),
        .seed = random_next(&machine->world->random),
        .max_memory_bytes = shape->max_memory_bytes,
        .replace_after_ms = shape->replace_after_ms,
        .move_bytes_per_second = shape->move_bytes_per_second,
        .round_bytes = shape->round_bytes,
        .spill_bytes = shape->spill_bytes,
    };
}

void machine_start(struct machine *machine)
{
    struct world *world = machine->world;
    if (machine->node)
        return;
    struct node_config config = configure(machine);
    struct node_io io = {
        .context = machine,
        .dial = io_dial,
        .send = io_send,
        .close = io_close,
        .disk = io_disk,
        .metadata = io_metadata,
        .bind = io_bind,
        .log = io_log,
        .spread = io_spread,
    };
    TRACE(world, "%s starts on store %lx", config.id, config.store_id);
    world->hosts[machine->host].life++;
    machine->installed = true;
    machine->leaving = machine->registered = false;
    machine->started_us = world->now_us;
    machine->step_due_us = NEVER;
    network_attach(world, machine->host,
                   (struct frame_receiver){machine, frame_received, connection_closed});
    machine->node = node_create(&config, &io, clock_of(machine));
    disk_open(machine->disk);
}

void machine_crash(struct machine *machine, bool power_lost, uint64_t downtime_us)
{
    TRACE(machine->world, "%s %s", machine_name(machine), power_lost ? "loses power" : "crashes");
    uint64_t silence_us = downtime_us < 2000 * MS ? downtime_us : 2000 * MS;
    end_process(machine, false, power_lost ? silence_us : 0, downtime_us);
}

static void signal_arrives(struct world *world, const struct event *event)
{
    struct machine *machine = event->subject;
    TRACE(world, "%s is told to stop", machine_name(machine));
    node_leave(machine->node, clock_of(machine));
    wake(machine);
}

void machine_stop(struct machine *machine, uint64_t downtime_us)
{
    if (machine->leaving)
        return;
    machine->leaving = true;
    machine->downtime_us = downtime_us;
    world_send(machine->world, HOST_NONE, machine->host, 0,
               (struct event){.run = signal_arrives, .subject = machine});
}

struct machine *machine_create(struct world *world, int host)
{
    const struct shape *shape = &world->shape;
    struct machine *machine = NEW(struct machine);
    machine->world = world;
    machine->host = host;
    snprintf(world->hosts[host].name, sizeof(world->hosts[host].name), "n%d", host);
    snprintf(machine->address, sizeof(machine->address), "n%d" ADDRESS_SUFFIX, host);
    if (shape->zones)
        snprintf(machine->zone, sizeof(machine->zone), "z%u", (uint32_t)host % shape->zones);
    machine->weight = ONE_OF(world, 1, 1, 2);
    /* The first three are brokers and the fourth is a sequencer, so every shape can serve. */
    machine->broker = !shape->split_roles || host < 3 || world_chance(world, 400);
    machine->sequencer =
        !shape->split_roles || host == 3 || !machine->broker || world_chance(world, 400);
    machine->disk = disk_create(machine);
    return machine;
}

void machine_destroy(struct machine *machine)
{
    if (machine->node)
        node_destroy(machine->node);
    disk_destroy(machine->disk);
    free(machine);
}
