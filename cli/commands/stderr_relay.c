#include "cli/commands/stderr_relay.h"

#include "base/timing.h"
#include "base/vector.h"
#include "cli/framework/interrupt.h"
#include "proto/limits.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PIPE_MOST_BYTES = 1 << 20, /* so that one read empties a pipe */
    STOP_WAIT_MS = 2000,
    EXIT_WAIT_MS = 100,
    NO_WORKER = -1,
};

struct line {
    size_t size;
    uint8_t text[LIMIT_REASON_BYTES];
};

struct relay_slot {
    uint64_t asked;            /* the worker's count of its requests for a line */
    _Atomic uint64_t answered; /* the request that `answer` belongs to */
    struct line answer;
    struct line current, last; /* only the relay touches these */
};

/* With a ticket it asks for the last line. Otherwise it comes with the pipe of a new command. */
struct relay_request {
    size_t worker;
    uint64_t ticket;
};

union attached_descriptor {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* ---- In the relay's process */

struct sources {
    struct relay_slot *slots;
    VECTOR(struct pollfd) polled; /* the socket, and then the pipes from the oldest on */
    VECTOR(int) workers;          /* for each of those, whose current command has it */
    uint8_t *chunk;
};

static void end_line(struct line *current, struct line *last)
{
    while (current->size && isspace(current->text[current->size - 1]))
        current->size--;
    if (current->size)
        *last = *current;
    current->size = 0;
}

/* A carriage return ends a line too, since a progress bar writes over itself with one. */
static void note_lines(struct relay_slot *slot, struct slice bytes)
{
    struct line *current = &slot->current;
    for (const uint8_t *at = bytes.data; at < bytes.data + bytes.size; at++) {
        if (*at == '\n' || *at == '\r')
            end_line(current, &slot->last);
        else if (current->size < sizeof current->text && (current->size || !isspace(*at)))
            current->text[current->size++] = *at;
    }
}

/* What our standard error refuses is dropped, as it would have been without the relay. */
static void pass_on(struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = write(STDERR_FILENO, bytes.data + done, bytes.size - done);
        if (size >= 0)
            done += (size_t)size;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static void empty_pipes(struct sources *sources)
{
    struct pollfd *polled = sources->polled.items;
    int *workers = sources->workers.items;
    poll(polled, sources->polled.count, 0);
    size_t kept = 1;
    for (size_t i = 1; i < sources->polled.count; i++) {
        ssize_t size = polled[i].revents ? read(polled[i].fd, sources->chunk, PIPE_MOST_BYTES) : -1;
        struct slice bytes = {sources->chunk, size > 0 ? (size_t)size : 0};
        pass_on(bytes);
        if (workers[i] != NO_WORKER)
            note_lines(&sources->slots[workers[i]], bytes);
        if (size == 0) {
            close(polled[i].fd);
            continue;
        }
        polled[kept] = polled[i];
        workers[kept++] = workers[i];
    }
    sources->polled.count = sources->workers.count = kept;
}

static void add_source(struct sources *sources, int fd, int worker)
{
    VECTOR_PUSH(&sources->polled, (struct pollfd){.fd = fd, .events = POLLIN});
    VECTOR_PUSH(&sources->workers, worker);
}

static void serve_request(struct sources *sources, struct relay_request request, int fd)
{
    struct relay_slot *slot = &sources->slots[request.worker];
    if (request.ticket) {
        end_line(&slot->current, &slot->last);
        slot->answer = slot->last;
        slot->answered = request.ticket;
        return;
    }
    /* What an earlier command has left running says nothing of the new one's failure. */
    VECTOR_EACH (worker, &sources->workers)
        if (*worker == (int)request.worker)
            *worker = NO_WORKER;
    slot->current.size = slot->last.size = 0;
    if (fd >= 0)
        add_source(sources, fd, (int)request.worker);
}

/* The pipes are emptied between a request's arrival and its answer. So an answer covers all that
 * was written before it was asked for, and one command's output comes out before the next one's. */
static void relay_once(struct sources *sources)
{
    poll(sources->polled.items, sources->polled.count, -1);
    struct relay_request request;
    union attached_descriptor attached = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = sizeof attached};
    struct pollfd *requests = &sources->polled.items[0];
    ssize_t size = requests->revents ? recvmsg(requests->fd, &message, MSG_DONTWAIT) : -1;
    if (size == 0)
        requests->fd = -1;
    empty_pipes(sources);
    int fd = -1;
    if (size > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&fd, CMSG_DATA(&attached.header), sizeof fd);
    if (size > 0)
        serve_request(sources, request, fd);
}

static _Noreturn void run_relay(struct relay_slot *slots, int requests)
{
    sigset_t signals = interrupt_signals();
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setsid();
    prctl(PR_SET_NAME, "stderr-relay");
    dup2(requests, STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    /* Each process that a command leaves running may hold a pipe. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct sources sources = {slots, .chunk = memory_zeroed(1, PIPE_MOST_BYTES)};
    add_source(&sources, STDIN_FILENO, NO_WORKER);
    while (sources.polled.items[0].fd >= 0 || sources.polled.count > 1)
        relay_once(&sources);
    _exit(0);
}

/* ---- In the workers' process */

bool stderr_relay_start(struct stderr_relay *relay, size_t worker_count)
{
    *relay = (struct stderr_relay){.slot_count = worker_count};
    relay->slots = mmap(NULL, worker_count * sizeof *relay->slots, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (relay->slots == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;
    relay->pid = fork();
    if (relay->pid == 0)
        run_relay(relay->slots, ends[1]);
    close(ends[1]);
    relay->requests = ends[0];
    return relay->pid > 0;
}

/* `fd` goes with the request, unless it is -1. */
static bool send_request(const struct stderr_relay *relay, struct relay_request request, int fd)
{
    union attached_descriptor attached = {.room = {0}};
    attached.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&attached.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = fd < 0 ? 0 : sizeof attached};
    return sendmsg(relay->requests, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int stderr_relay_open(const struct stderr_relay *relay, size_t worker)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    bool sent = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
                send_request(relay, (struct relay_request){.worker = worker}, ends[0]);
    close(ends[0]);
    if (!sent)
        close(ends[1]);
    return sent ? ends[1] : -1;
}

struct slice stderr_relay_last_line(const struct stderr_relay *relay, size_t worker,
                                    uint64_t wait_ms)
{
    struct relay_slot *slot = &relay->slots[worker];
    uint64_t ticket = ++slot->asked, until_ms = clock_ms(CLOCK_MONOTONIC) + wait_ms;
    if (send_request(relay, (struct relay_request){worker, ticket}, -1))
        while (slot->answered != ticket && clock_ms(CLOCK_MONOTONIC) < until_ms)
            sleep_ms(1);
    return (struct slice){slot->answer.text, slot->answered == ticket ? slot->answer.size : 0};
}

/* The relay stays behind if it has more to write, or if a command has left a process running. */
void stderr_relay_stop(struct stderr_relay *relay)
{
    stderr_relay_last_line(relay, 0, STOP_WAIT_MS);
    close(relay->requests);
    for (int waited_ms = 0; waited_ms < EXIT_WAIT_MS && !waitpid(relay->pid, NULL, WNOHANG);
         waited_ms++)
        sleep_ms(1);
    munmap(relay->slots, relay->slot_count * sizeof *relay->slots);
}
