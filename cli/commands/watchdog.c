#include "cli/commands/watchdog.h"

#include "base/timing.h"
#include "cli/framework/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LOOK_MS = 50, /* how soon a deadline that was brought forward is noticed */
    MOST_GRACE_MS = 5000,
    MOST_MARGIN_MS = 250,
    LOST_GRACE_MS = 500,
};

/* A worker asks for an extension after a third of the lease, which leaves it half for the answer.
 * The margin allows for the watchdog's being woken late. */
void watchdog_note_lease(struct watched_job *job, uint64_t from_ms, uint32_t lease_ms)
{
    job->kill_at_ms = from_ms + lease_ms - MIN(lease_ms / 20, MOST_MARGIN_MS);
    job->terminate_at_ms = from_ms + lease_ms - MIN(lease_ms / 6, MOST_GRACE_MS);
}

void watchdog_note_lost_lease(struct watched_job *job)
{
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC), kill_at_ms = job->kill_at_ms;
    job->kill_at_ms = MIN(kill_at_ms, now_ms + LOST_GRACE_MS);
    job->terminate_at_ms = now_ms;
}

/* Sends the signal that is due. Returns when the next is, or 0 if nothing is left to stop. */
static uint64_t enforce(struct watched_job *job, uint64_t now_ms, bool orphaned)
{
    pid_t group = job->group;
    uint64_t terminate_at_ms = job->terminate_at_ms, kill_at_ms = job->kill_at_ms;
    if (!group)
        return 0;
    if (!orphaned && now_ms < terminate_at_ms)
        return terminate_at_ms;
    bool first = atomic_exchange(&job->signalled, group) != group;
    int number = now_ms >= kill_at_ms ? SIGKILL : first ? SIGTERM : 0;
    if (kill(-group, number) == 0 && number != SIGKILL)
        return kill_at_ms;
    /* With no worker to keep the leader unreaped, the number may soon be another process's. */
    if (orphaned)
        job->group = 0;
    return 0;
}

/* It runs in the child of a process with threads, and so makes nothing but system calls. */
static _Noreturn void watch(const struct watchdog *watchdog)
{
    sigset_t signals = interrupt_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setsid();
    prctl(PR_SET_NAME, "lease-watchdog");
    dup2(watchdog->lifeline[0], STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (bool orphaned = false;;) {
        uint64_t now_ms = clock_ms(CLOCK_MONOTONIC), wake_at_ms = now_ms + LOOK_MS;
        bool running = false;
        for (size_t i = 0; i < watchdog->job_count; i++) {
            uint64_t due_ms = enforce(&watchdog->jobs[i], now_ms, orphaned);
            running |= due_ms != 0;
            wake_at_ms = due_ms ? MIN(wake_at_ms, due_ms) : wake_at_ms;
        }
        if (orphaned && !running)
            _exit(0);
        struct pollfd lifeline = {.fd = orphaned ? -1 : STDIN_FILENO, .events = POLLIN};
        orphaned |= poll(&lifeline, 1, (int)(wake_at_ms - now_ms)) > 0;
    }
}

static bool spawn(struct watchdog *watchdog)
{
    watchdog->pid = fork();
    if (watchdog->pid == 0)
        watch(watchdog);
    return watchdog->pid > 0;
}

bool watchdog_start(struct watchdog *watchdog, size_t job_count)
{
    *watchdog = (struct watchdog){.job_count = job_count};
    watchdog->jobs = mmap(NULL, job_count * sizeof(*watchdog->jobs), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return watchdog->jobs != MAP_FAILED && pipe2(watchdog->lifeline, O_CLOEXEC) == 0 &&
           spawn(watchdog);
}

bool watchdog_revive(struct watchdog *watchdog)
{
    return (watchdog->pid > 0 && waitpid(watchdog->pid, NULL, WNOHANG) == 0) || spawn(watchdog);
}

void watchdog_stop(struct watchdog *watchdog)
{
    close(watchdog->lifeline[0]);
    close(watchdog->lifeline[1]);
    while (watchdog->pid > 0 && waitpid(watchdog->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    munmap(watchdog->jobs, watchdog->job_count * sizeof(*watchdog->jobs));
}
