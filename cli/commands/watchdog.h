/* Stops a worker's command by the time its lease ends, whatever has become of the worker.
 *
 * Once a lease has ended, another worker may have the message and then the next of its key, so a
 * command that ran on would have its effect out of order. The worker cannot be relied on to stop
 * it: it may be killed, suspended, or waiting for a server. So the watchdog is a process, in a
 * session of its own, that reads each command's deadlines from shared memory. When the worker's
 * process is gone it sends SIGTERM at once, and ends after the last command. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Times are monotonic milliseconds. Set them before `group`. */
struct watched_job {
    _Atomic uint64_t terminate_at_ms, kill_at_ms;
    _Atomic pid_t group;     /* the command's process group, or 0 if none is running */
    _Atomic pid_t signalled; /* the last group that was told to stop */
    atomic_int start_error;
};

struct watchdog {
    struct watched_job *jobs; /* one for each worker */
    size_t job_count;
    pid_t pid;
    int lifeline[2]; /* a pipe whose end tells the watchdog that this process has gone */
};

/* Both return false with errno. The second starts it again if it has been killed. */
bool watchdog_start(struct watchdog *watchdog, size_t job_count);
bool watchdog_revive(struct watchdog *watchdog);
/* Call it once no command is running. */
void watchdog_stop(struct watchdog *watchdog);

/* Sets the deadlines for a lease that began no sooner than `from_ms`. */
void watchdog_note_lease(struct watched_job *job, uint64_t from_ms, uint32_t lease_ms);
/* Has the command stopped now, with a moment in which to end by itself. */
void watchdog_note_lost_lease(struct watched_job *job);
