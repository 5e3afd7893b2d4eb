#include "tests/sim/paging.h"

#include "cluster/state.h"
#include "journal/budget.h"
#include "journal/state.h"
#include "tests/sim/faults.h"
#include "tests/sim/machine.h"

/* A partition, as its newest owner left it after its last step. */
struct paged_partition {
    uint64_t id;
    uint64_t term;
    bool merging;
};

struct paging {
    VECTOR(struct paged_partition) partitions;
    VECTOR(const struct coordinator *) put_off; /* and not stepped since */
    bool spilled, merged, taken_over_in_merge;
};

void paging_create(struct world *world)
{
    world->paging = NEW(struct paging);
}

void paging_destroy(struct world *world)
{
    VECTOR_FREE(&world->paging->partitions);
    VECTOR_FREE(&world->paging->put_off);
    free(world->paging);
}

static struct paged_partition *partition_of(struct paging *paging, uint64_t id)
{
    VECTOR_EACH (partition, &paging->partitions)
        if (partition->id == id)
            return partition;
    VECTOR_PUSH(&paging->partitions, (struct paged_partition){.id = id});
    return &VECTOR_LAST(&paging->partitions);
}

void paging_run_added(struct world *world, bool merged)
{
    *(merged ? &world->paging->merged : &world->paging->spilled) = true;
    ++*(merged ? &world->counters->runs_merged : &world->counters->runs_spilled);
}

void paging_tended(struct world *world, const struct partition_state *state)
{
    struct paged_partition *partition = partition_of(world->paging, state->partition);
    if (partition->term != ledger_term(state->ledger))
        return;
    world->counters->yielding_steps += state->yielding;
    partition->merging = state->pages.merges.count > 0;
    if (!partition->merging || world->paging->taken_over_in_merge)
        return;
    for (int host = 0; host < MAX_MACHINES; host++)
        if (world->machines[host]->node == state->env->context)
            faults_ambush_merge(world, host);
}

void paging_coordinator_steps(struct world *world, const struct coordinator *coordinator)
{
    for (size_t i = world->paging->put_off.count; i-- > 0;)
        if (world->paging->put_off.items[i] == coordinator)
            VECTOR_REMOVE(&world->paging->put_off, i, 1);
}

void paging_node_stepped(struct world *world, const struct node *node)
{
    EACH_PARTITION (partition, &node->catalog) {
        if (!partition->coordinator || !partition->put_off_in_step || !env_joined(&node->env))
            continue;
        VECTOR_EACH (earlier, &world->paging->put_off)
            REQUIRE(world, *earlier != partition->coordinator,
                    "a partition that yields has waited for two steps of its node");
        VECTOR_PUSH(&world->paging->put_off, partition->coordinator);
        world->counters->steps_put_off++;
    }
}

void paging_loaded(struct world *world, const struct partition_state *state)
{
    struct paged_partition *partition = partition_of(world->paging, state->partition);
    uint64_t term = ledger_term(state->ledger);
    if (term <= partition->term)
        return;
    bool has_pages = state->pages.tables.count > 0;
    REQUIRE(world, !has_pages || budget_may_page(state->env),
            "an owner has loaded pages, and has not heard of their format");
    world->counters->takeovers_with_pages += has_pages;
    world->counters->takeovers_in_merges += has_pages && partition->merging;
    world->paging->taken_over_in_merge |= has_pages && partition->merging;
    *partition = (struct paged_partition){.id = partition->id, .term = term};
}

bool paging_any_merge(const struct world *world)
{
    VECTOR_EACH (partition, &world->paging->partitions)
        if (partition->merging)
            return true;
    return false;
}

const char *paging_lack(const struct world *world)
{
    const struct paging *paging = world->paging;
    if (!paging->spilled)
        return "nothing has spilled";
    if (!paging->merged)
        return "no merge has ended";
    return paging->taken_over_in_merge ? NULL : "no takeover has come in the middle of a merge";
}
