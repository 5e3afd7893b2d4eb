/* Checks the whole state of a coordinator and of a ledger after each of their steps, and counts
 * what they write to pages. The linker sends the node's calls here, so the node needs no hook for
 * tests. */
#include "tests/sim/checks.h"

#include "consumer/spill.h"
#include "partition/coordinator.h"
#include "sequencer/env.h"

uint64_t real_coordinator_step(struct coordinator *coordinator,
                               struct instant now) __asm__("__real_coordinator_step");
uint64_t checked_coordinator_step(struct coordinator *coordinator,
                                  struct instant now) __asm__("__wrap_coordinator_step");

uint64_t checked_coordinator_step(struct coordinator *coordinator, struct instant now)
{
    uint64_t wake_ms = real_coordinator_step(coordinator, now);
    coordinator_check(coordinator);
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

/* A call that the linker diverts has no way to name its world. */
static struct counters *counting;

void checks_count_in(struct counters *counters)
{
    counting = counters;
}

void real_spill_group(struct partition_state *state,
                      struct group *group) __asm__("__real_spill_group");
void counted_spill_group(struct partition_state *state,
                         struct group *group) __asm__("__wrap_spill_group");

void counted_spill_group(struct partition_state *state, struct group *group)
{
    counting->index_spills++;
    real_spill_group(state, group);
}

void real_add_run(struct pages *pages, struct table_name name, struct run run,
                  bool extends) __asm__("__real_table_add_run");
void counted_add_run(struct pages *pages, struct table_name name, struct run run,
                     bool extends) __asm__("__wrap_table_add_run");

void counted_add_run(struct pages *pages, struct table_name name, struct run run, bool extends)
{
    counting->runs_spilled += run.first_spill == run.last_spill;
    counting->runs_merged += run.first_spill != run.last_spill;
    real_add_run(pages, name, run, extends);
}
