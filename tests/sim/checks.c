/* Checks the whole state of a coordinator and of a ledger after each of their steps. The linker
 * sends the node's calls here, so the node needs no hook for tests. */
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
