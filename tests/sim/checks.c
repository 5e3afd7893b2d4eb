/* Checks the whole state of a coordinator after each of its steps. The linker sends
 * the node's calls here, so the node needs no hook for tests. */
#include "partition/coordinator.h"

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
