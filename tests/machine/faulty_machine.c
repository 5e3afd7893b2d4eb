/* Preloaded into a node, it gives that process a wrong wall clock or a disk that hangs. A test sets
 * both, at any moment, in the file that $MACHINE_FAULTS names: see tests/e2e/harness/machine.py. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile struct faults {
    int64_t clock_ahead_s;
    int64_t disk_hangs;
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

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (faults && clock == CLOCK_REALTIME)
        time->tv_sec += faults->clock_ahead_s;
    return result;
}

int fdatasync(int file)
{
    while (faults->disk_hangs)
        usleep(10000);
    return (int)syscall(SYS_fdatasync, file);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
