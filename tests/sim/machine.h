/* A machine and the node on it, driven as the server drives a real one. The disk and the data
 * folder's cluster id outlive the process. */
#pragma once

#include "cluster/node.h"
#include "tests/sim/world.h"

struct machine {
    struct world *world;
    int host;
    char address[24];
    char zone[16];
    uint32_t weight;
    bool broker;
    bool sequencer;

    bool installed;    /* it is meant to be a member: started, and not removed since */
    struct node *node; /* NULL while no process runs */
    uint64_t started_us;
    bool registered; /* this process has */
    uint64_t registered_us;
    uint32_t incarnations; /* how many have */
    uint64_t step_due_us;
    uint64_t steps;
    uint64_t downtime_us; /* after the clean stop that is under way */
    bool leaving;

    struct sim_disk *disk;
    uint64_t cluster_id;
    int64_t clock_offset_ms;
};

struct machine *machine_create(struct world *world, int host);
void machine_destroy(struct machine *machine);

/* Does nothing if the node runs. */
void machine_start(struct machine *machine);
/* Each ends the process, and starts another after `downtime_us`, which may be NEVER. */
void machine_crash(struct machine *machine, bool power_lost, uint64_t downtime_us);
void machine_stop(struct machine *machine, uint64_t downtime_us);

/* What the node is told. Each brings a step. */
void machine_disk_done(struct machine *machine, struct broker_job *job);
void machine_disk_changed(struct machine *machine, struct node_disk disk);
void machine_metadata_done(struct machine *machine, const struct metadata_result *result);
void machine_metadata_changed(struct machine *machine, const struct metadata_item *item);

static inline const char *machine_name(const struct machine *machine)
{
    return machine->world->hosts[machine->host].name;
}
