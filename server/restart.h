/* Starting over under the same pid, which is how a node outlives a store that LMDB cannot survive.
 * The process executes its own command line again, with the cause in its environment.
 *
 * What one process finds in its store is only a suspicion: a crash or a failed check may come from
 * a bug that every replica shares. The next start examines the store, and keeps it if it is sound.
 * If LMDB then crashes once more while changing it, that is taken as proof of damage. Any other
 * second crash ends the process as usual. */
#pragma once

#include <stdbool.h>

enum restart_cause {
    RESTART_NONE,
    RESTART_SUSPECT,  /* the process crashed while using the store */
    RESTART_DAMAGED,  /* a check on the store failed; the process may have set it aside */
    RESTART_CRASHING, /* the process crashed in a store that was already under suspicion */
    RESTART_OUTDATED, /* the store is an old copy, which is set aside without an examination */
};

/* Call it once, before any thread starts. Returns why this run of the process began. */
enum restart_cause restart_prepare(char *const argv[]);

/* Sets what a crash in the store leads to from now on: one for a crash within a write, and one for
 * any other. With RESTART_NONE, which is how it begins, the process dies of the signal. */
void restart_on_crash(enum restart_cause writing, enum restart_cause reading);

_Noreturn void restart_now(enum restart_cause cause);

/* Restores the default signal handlers, so that a crash simply ends a child process. */
void restart_forget(void);
bool restart_is_crash(int signal_number);
