/* Checks the whole state of a coordinator and of a ledger after each of their steps, and tells
 * paging.c and history.c what they do. The linker sends the node's calls here, so the node needs no
 * hook for tests. */
#include "tests/sim/checks.h"

#include "consumer/spill.h"
#include "partition/coordinator.h"
#include "sequencer/env.h"
#include "tests/sim/history.h"
#include "tests/sim/paging.h"

/* A call that the linker diverts has no way to name its world. */
static struct world *watched;

void checks_watch(struct world *world)
{
    watched = world;
}

uint64_t real_coordinator_step(struct coordinator *coordinator,
                               struct instant now) __asm__("__real_coordinator_step");
uint64_t checked_coordinator_step(struct coordinator *coordinator,
                                  struct instant now) __asm__("__wrap_coordinator_step");

uint64_t checked_coordinator_step(struct coordinator *coordinator, struct instant now)
{
    /* Its state is a coordinator's first member. */
    history_step_begins(watched, (const struct partition_state *)coordinator);
    paging_coordinator_steps(watched, coordinator);
    uint64_t wake_ms = real_coordinator_step(coordinator, now);
    coordinator_check(coordinator);
    history_step_ends(watched);
    return wake_ms;
}

uint64_t real_ledger_flush(struct ledger *ledger) __asm__("__real_ledger_flush");
uint64_t checked_ledger_flush(struct ledger *ledger) __asm__("__wrap_ledger_flush");

uint64_t checked_ledger_flush(struct ledger *ledger)
{
    uint64_t wake_ms = real_ledger_flush(ledger);
    ledger_check(ledger);
    return wake_ms;
}

void real_spill_group(struct partition_state *state,
                      struct group *group) __asm__("__real_spill_group");
void counted_spill_group(struct partition_state *state,
                         struct group *group) __asm__("__wrap_spill_group");

void counted_spill_group(struct partition_state *state, struct group *group)
{
    watched->counters->index_spills++;
    real_spill_group(state, group);
}

void real_add_run(struct pages *pages, struct table_name name, struct run run,
                  bool extends) __asm__("__real_table_add_run");
void counted_add_run(struct pages *pages, struct table_name name, struct run run,
                     bool extends) __asm__("__wrap_table_add_run");

void counted_add_run(struct pages *pages, struct table_name name, struct run run, bool extends)
{
    paging_run_added(watched, run.first_spill != run.last_spill);
    real_add_run(pages, name, run, extends);
}

void real_upkeep_step(struct partition_state *state) __asm__("__real_upkeep_step");
void watched_upkeep_step(struct partition_state *state) __asm__("__wrap_upkeep_step");

void watched_upkeep_step(struct partition_state *state)
{
    real_upkeep_step(state);
    paging_tended(watched, state);
}

bool real_loading_step(struct partition_state *state) __asm__("__real_loading_step");
bool watched_loading_step(struct partition_state *state) __asm__("__wrap_loading_step");

bool watched_loading_step(struct partition_state *state)
{
    bool loaded = real_loading_step(state);
    if (loaded)
        paging_loaded(watched, state);
    return loaded;
}

uint8_t *real_log_append(struct log *log, size_t size,
                         bool ends_batch) __asm__("__real_log_append");
uint8_t *watched_log_append(struct log *log, size_t size,
                            bool ends_batch) __asm__("__wrap_log_append");

uint8_t *watched_log_append(struct log *log, size_t size, bool ends_batch)
{
    history_log_grows(watched);
    uint8_t *entry = real_log_append(log, size, ends_batch);
    history_appended(watched, log, (struct slice){entry, size}, ends_batch);
    return entry;
}

bool real_apply_change(struct partition_state *state, const Journal__Change *change,
                       const struct bitmap *seqs) __asm__("__real_apply_change");
bool watched_apply_change(struct partition_state *state, const Journal__Change *change,
                          const struct bitmap *seqs) __asm__("__wrap_apply_change");

bool watched_apply_change(struct partition_state *state, const Journal__Change *change,
                          const struct bitmap *seqs)
{
    bool known = real_apply_change(state, change, seqs);
    history_changed(watched, state, change, seqs);
    return known;
}
