#include "cli/stream.h"

#include "cli/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

int stream_probe(void)
{
    if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return EBADF;
    /* With no events asked for, only an error or a hang-up is reported. */
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, 0) > 0 ? EPIPE : 0;
}

size_t stream_write(int fd, struct slice bytes)
{
    size_t done = 0;
    while (done < bytes.size) {
        ssize_t size = write(fd, bytes.data + done, bytes.size - done);
        if (size >= 0)
            done += (size_t)size;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            break;
        if (interrupt_count() > 1) {
            errno = EINTR;
            break;
        }
    }
    return done;
}
