#include "tests/sim/monitor.h"

#include "cluster/stats.h"

enum {
    STEPS_A_LOOK = 200
};

static void check_stats(void *context, const char *node_id, const Wire__Stats *stats)
{
    struct machine *machine = context;
    for (size_t i = 0; i < stats->n_groups; i++) {
        const Wire__GroupStats *row = stats->groups[i];
        if (row->leased > row->depth || (!row->depth && row->oldest_age_ms) ||
            row->expired > row->done || row->dead_lettered > row->done ||
            (!world_has(machine->world, FEATURE_TTL) && row->expired))
            world_fail(machine->world, "the stats of %s contradict each other", node_id);
    }
    machine->world->counters->surveys_answered += strcmp(node_id, machine_name(machine)) != 0;
}

void monitor_look(struct machine *machine, struct instant now)
{
    if (++machine->steps % STEPS_A_LOOK)
        return;
    struct arena arena = {0};
    struct node_stats stats = node_stats(machine->node, now, &arena);
    machine->world->counters->scrapes_with_stale_epochs += stats.counters.stale_epoch > 0;
    machine->world->counters->scrapes_with_stale_terms += stats.counters.stale_term > 0;
    arena_free(&arena);
    node_each_surveyed(machine->node, now, check_stats, machine);
    node_survey(machine->node, now);
}
