#include "cli/framework/stream.h"

#include "base/memory.h"
#include "cli/framework/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    STALL_MICROSECONDS = 250 * 1000
};

int stream_probe(void)
{
    if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return EBADF;
    /* With no events asked for, only an error or a hang-up is reported. */
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0 ? EPIPE : 0;
}

static void on_stall(int number)
{
    (void)number;
}

/* Writes once, and returns early if the reader stalls. A timer signal ends the write, because
 * poll() promises room for only a few KiB, and O_NONBLOCK would affect every process that shares
 * the output. The timer repeats, in case it first fires before the write has begun. */
static ssize_t write_until_stalled(int fd, struct slice bytes)
{
    sigset_t timer_signal;
    sigemptyset(&timer_signal);
    sigaddset(&timer_signal, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_stall}, NULL);
    pthread_sigmask(SIG_UNBLOCK, &timer_signal, NULL);
    struct timeval stall = {.tv_usec = STALL_MICROSECONDS};
    setitimer(ITIMER_REAL, &(struct itimerval){stall, stall}, NULL);
    ssize_t size = write(fd, bytes.data, bytes.size);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return size;
}

/* Writes the bytes from `done` on, and returns how far it got. It fails with EINTR once the user
 * has asked `stop_at` times to stop. */
static size_t write_rest(int fd, struct slice bytes, size_t done, int stop_at)
{
    while (done < bytes.size) {
        if (interrupt_count() >= stop_at) {
            errno = EINTR;
            break;
        }
        ssize_t size =
            write_until_stalled(fd, (struct slice){bytes.data + done, bytes.size - done});
        if (size >= 0)
            done += (size_t)size;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, STALL_MICROSECONDS / 1000);
        else if (errno != EINTR)
            break;
    }
    return done;
}

size_t stream_print(shardq_client *client, struct slice bytes)
{
    ssize_t size = bytes.size ? write_until_stalled(STDOUT_FILENO, bytes) : 0;
    size_t done = size > 0 ? (size_t)size : 0;
    if (done < bytes.size)
        shardq_collect(client);
    return write_rest(STDOUT_FILENO, bytes, done, 2);
}

static ssize_t write_unless_interrupted(void *cookie, const char *data, size_t size)
{
    struct slice bytes = {(const uint8_t *)data, size};
    return (ssize_t)write_rest(*(const int *)cookie, bytes, 0, 1);
}

FILE *stream_interruptible(int *fd)
{
    FILE *file = memory_must(
        fopencookie(fd, "w", (cookie_io_functions_t){.write = write_unless_interrupted}));
    setbuf(file, NULL);
    return file;
}
