/* Preloaded into a process, it gives it a wrong wall clock, time that flies, or a disk that hangs.
 * A test sets them, at any moment, in the file that $MACHINE_FAULTS names: see
 * tests/e2e/harness/machine.py. */
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    HURRY = 40, /* how many times faster the monotonic clock runs */
    NS_PER_S = 1000000000,
    NS_PER_MS = 1000000,
};

static const volatile struct faults {
    int64_t clock_ahead_s;
    int64_t disk_hangs;
    int64_t hurry_ns, hurry_from_ns; /* by the true monotonic clock; the start is written last */
} * faults;

__attribute__((constructor)) static void map_faults(void)
{
    const char *path = getenv("MACHINE_FAULTS");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    faults = mmap(NULL, sizeof(*faults), PROT_READ, MAP_SHARED, file, 0);
    if (faults == MAP_FAILED)
        abort();
    close(file);
}

/* How much of the hurry has passed by that true time. */
static int64_t hurried_ns(const struct timespec *time)
{
    int64_t from_ns = faults ? faults->hurry_from_ns : 0;
    int64_t passed_ns = time->tv_sec * NS_PER_S + time->tv_nsec - from_ns;
    if (!from_ns || passed_ns < 0)
        return 0;
    return passed_ns < faults->hurry_ns ? passed_ns : faults->hurry_ns;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (faults && clock == CLOCK_REALTIME)
        time->tv_sec += faults->clock_ahead_s;
    if (clock == CLOCK_MONOTONIC) {
        int64_t ns = time->tv_nsec + (HURRY - 1) * hurried_ns(time);
        *time = (struct timespec){time->tv_sec + ns / NS_PER_S, ns % NS_PER_S};
    }
    return result;
}

int poll(struct pollfd *files, nfds_t count, int timeout_ms)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    int64_t passed_ns = hurried_ns(&now);
    int64_t ns =
        (int64_t)timeout_ms * NS_PER_MS / (passed_ns && passed_ns < faults->hurry_ns ? HURRY : 1);
    struct timespec timeout = {ns / NS_PER_S, ns % NS_PER_S};
    return ppoll(files, count, timeout_ms < 0 ? NULL : &timeout, NULL);
}

int fdatasync(int file)
{
    while (faults->disk_hangs)
        usleep(10000);
    return (int)syscall(SYS_fdatasync, file);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
