#include "client/blocking/sockets.h"

#include "base/timing.h"
#include "client/blocking/dialer.h"
#include "proto/limits.h"
#include "security/tls/channel.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

enum {
    READ_BYTES = 64 << 10,
    READS_PER_TURN = 16,
    FRAMES_PER_WRITE = 64,
};

struct client_socket {
    struct client_socket *next;
    uint64_t id;
    struct channel channel; /* its socket is the dialer's while dialing; -1 if there is none */
    ino_t inode;            /* of that socket */
    const struct tls *tls;
    struct dialer dialer;
    enum {
        SOCKET_DIALING,
        SOCKET_OPEN,
        SOCKET_FAILED, /* and the session is yet to be told */
        SOCKET_CLOSED
    } state;
    struct buffer input;
    struct buffer output; /* of struct frame pointers */
    size_t written;       /* of the first frame */
    bool write_blocked;
    bool refused; /* the failure is one of TLS */
    char failure[256];
};

uint64_t sockets_now_ms(void)
{
    return 1 + clock_ms(CLOCK_MONOTONIC);
}

/* A forked child may hold a copy of the socket, so closing alone would not tell the node. */
static void end_connection(struct client_socket *self)
{
    if (self->state == SOCKET_OPEN)
        shutdown(self->channel.socket, SHUT_WR);
    channel_close(&self->channel);
}

static void fail(struct client_socket *self, const char *reason)
{
    end_connection(self);
    self->state = SOCKET_FAILED;
    (void)snprintf(self->failure, sizeof(self->failure), "%s", reason);
}

/* Fails the socket after a read or a write has failed, with TLS's reason if there is one. */
static void lose(struct client_socket *self, const char *reason)
{
    char explained[sizeof(self->failure)];
    enum channel_fault fault = self->channel.fault;
    self->refused = fault == CHANNEL_UNTRUSTED || fault == CHANNEL_PLAINTEXT;
    fail(self, channel_explain(&self->channel, explained, sizeof(explained)) ? explained : reason);
}

/* ---- Connecting */

static ino_t inode_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void follow_dialer(struct client_socket *self)
{
    self->channel.socket = self->dialer.socket;
    self->inode = inode_of(self->channel.socket);
    if (self->dialer.state == DIALER_FAILED) {
        fail(self, self->dialer.failure);
    } else if (self->dialer.state == DIALER_CONNECTED) {
        self->state = SOCKET_OPEN;
        if (self->tls && !channel_secure(&self->channel, self->tls, self->dialer.target.host))
            fail(self, "out of memory");
    }
}

static uint64_t dial(void *context, const char *address)
{
    struct sockets *sockets = context;
    struct client_socket *self = calloc(1, sizeof(*self));
    if (!self)
        return 0;
    self->id = ++sockets->last_id;
    LL_APPEND(sockets->list, self);
    self->tls = sockets->tls;
    dialer_start(&self->dialer, &sockets->names, address, sockets_now_ms());
    follow_dialer(self);
    return self->id;
}

/* ---- Writing */

static struct frame **queued_frames(const struct client_socket *self, size_t *count)
{
    *count = self->output.size / sizeof(struct frame *);
    return (struct frame **)self->output.data;
}

static void forget_written(struct client_socket *self, size_t bytes)
{
    size_t count, done = 0;
    struct frame **frames = queued_frames(self, &count);
    for (self->written += bytes; done < count && self->written >= frames[done]->size; done++) {
        self->written -= frames[done]->size;
        free(frames[done]);
    }
    self->output.size -= done * sizeof(*frames);
    memmove(frames, frames + done, self->output.size);
}

static void write_output(struct client_socket *self)
{
    while (self->state == SOCKET_OPEN && self->output.size && !self->write_blocked) {
        size_t count;
        struct frame **frames = queued_frames(self, &count);
        struct iovec pieces[FRAMES_PER_WRITE];
        count = MIN(count, FRAMES_PER_WRITE);
        for (size_t i = 0; i < count; i++) {
            size_t skip = i == 0 ? self->written : 0;
            pieces[i] = (struct iovec){frames[i]->data + skip, frames[i]->size - skip};
        }
        ssize_t sent = channel_writev(&self->channel, pieces, count);
        if (sent >= 0)
            forget_written(self, (size_t)sent);
        else if (errno == EAGAIN)
            self->write_blocked = true;
        else if (errno != EINTR)
            lose(self, strerror(errno));
    }
}

void sockets_flush(struct sockets *sockets)
{
    for (struct client_socket *self = sockets->list; self; self = self->next)
        write_output(self);
}

static struct client_socket *find(const struct sockets *sockets, uint64_t id)
{
    struct client_socket *self;
    LL_SEARCH_SCALAR(sockets->list, self, id, id);
    return self;
}

static void queue_frame(void *context, uint64_t connection, struct frame *frame)
{
    struct client_socket *self = find(context, connection);
    if (!self || self->state >= SOCKET_FAILED) {
        free(frame);
    } else if (!buffer_try_append(&self->output, &frame, sizeof(frame))) {
        free(frame);
        fail(self, "out of memory");
    }
}

/* The socket is freed later, because this may be called while one of its frames is being reported.
 */
static void hang_up(void *context, uint64_t connection)
{
    struct client_socket *self = find(context, connection);
    if (!self)
        return;
    self->write_blocked = false;
    write_output(self);
    end_connection(self);
    self->state = SOCKET_CLOSED;
}

struct client_io sockets_io(struct sockets *sockets)
{
    return (struct client_io){sockets, dial, queue_frame, hang_up};
}

/* ---- Reading */

/* The size of the frame that the input begins with, or 0 if that is not known yet. */
static size_t first_frame_bytes(const struct buffer *input)
{
    return input->size < FRAME_PREFIX_BYTES ? 0
                                            : FRAME_PREFIX_BYTES + frame_message_size(input->data);
}

/* A large frame that is alone in the input takes the input's memory along to its answer. */
static bool report_large_frame(struct client_socket *self, struct client_session *session,
                               uint64_t now_ms)
{
    struct buffer *input = &self->input;
    struct slice message = {input->data + FRAME_PREFIX_BYTES, input->size - FRAME_PREFIX_BYTES};
    struct payload *payload = input->size > READ_BYTES && input->size == first_frame_bytes(input)
                                  ? payload_adopt(input)
                                  : NULL;
    if (!payload)
        return false;
    client_session_frame(session, now_ms, self->id, message, payload);
    payload_release(payload);
    return true;
}

static void report_frames(struct client_socket *self, struct client_session *session,
                          uint64_t now_ms)
{
    struct buffer *input = &self->input;
    size_t at = 0;
    while (self->state == SOCKET_OPEN && input->size - at >= FRAME_PREFIX_BYTES) {
        struct slice message = {input->data + at + FRAME_PREFIX_BYTES,
                                frame_message_size(input->data + at)};
        if (message.size > LIMIT_FRAME_BYTES) {
            fail(self, "it does not speak shardq's protocol; is that the HTTP port?");
        } else if (message.size > input->size - at - FRAME_PREFIX_BYTES) {
            break;
        } else {
            client_session_frame(session, now_ms, self->id, message, NULL);
            at += FRAME_PREFIX_BYTES + message.size;
        }
    }
    input->size -= at;
    if (at)
        memmove(input->data, input->data + at, input->size);
}

static void read_input(struct client_socket *self, struct client_session *session, uint64_t now_ms)
{
    struct buffer *input = &self->input;
    for (int reads = 0; reads < READS_PER_TURN && self->state == SOCKET_OPEN; reads++) {
        /* A large frame is read up to its end. With TLS a read must have room for a whole record,
         * because poll() does not tell of what is left of one. */
        size_t frame_bytes = first_frame_bytes(input);
        size_t lacking = frame_bytes > READ_BYTES ? frame_bytes - input->size : 0;
        size_t room = lacking + (lacking && !self->tls ? 0 : READ_BYTES);
        if (!buffer_try_reserve(input, room)) {
            fail(self, "out of memory");
            return;
        }
        ssize_t got =
            channel_readv(&self->channel, &(struct iovec){input->data + input->size, room}, 1);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            lose(self, got ? strerror(errno) : "it closed the connection");
        if (got <= 0)
            return;
        input->size += (size_t)got;
        client_session_heard(session, now_ms, self->id);
        if (!report_large_frame(self, session, now_ms))
            report_frames(self, session, now_ms);
        if ((size_t)got < room)
            return;
    }
}

/* ---- Polling */

static void destroy(struct sockets *sockets, struct client_socket *self)
{
    size_t count;
    struct frame **frames = queued_frames(self, &count);
    for (size_t i = 0; i < count; i++)
        free(frames[i]);
    LL_DELETE(sockets->list, self);
    channel_close(&self->channel);
    free(self->output.data);
    free(self->input.data);
    free(self);
}

/* A child may have closed what it inherited, and used the numbers for files of its own. */
void sockets_disown(struct sockets *sockets)
{
    while (sockets->list) {
        struct client_socket *self = sockets->list;
        if (inode_of(self->channel.socket) != self->inode)
            self->channel.socket = -1;
        destroy(sockets, self);
    }
}

void sockets_free(struct sockets *sockets)
{
    while (sockets->list)
        destroy(sockets, sockets->list);
    dialed_names_free(sockets->names);
    free(sockets->polled.data);
    tls_free(sockets->tls);
}

/* Returns whether the session has heard of a failure. */
static bool reap(struct sockets *sockets, struct client_session *session)
{
    bool reported = false;
    struct client_socket *self, *next;
    LL_FOREACH_SAFE(sockets->list, self, next)
    {
        if (self->state == SOCKET_FAILED && self->refused)
            client_session_refused(session, sockets_now_ms(), self->id, self->failure);
        else if (self->state == SOCKET_FAILED)
            client_session_closed(session, sockets_now_ms(), self->id, self->failure);
        reported |= self->state == SOCKET_FAILED;
        if (self->state >= SOCKET_FAILED)
            destroy(sockets, self);
    }
    return reported;
}

static void serve(struct client_socket *self, short events, struct client_session *session,
                  uint64_t now_ms)
{
    if (self->state == SOCKET_DIALING && (events || now_ms >= self->dialer.move_on_at_ms)) {
        dialer_step(&self->dialer, events != 0, now_ms);
        follow_dialer(self);
    } else if (self->state == SOCKET_OPEN) {
        /* Room in a buffer that was full means that the other end is reading. */
        if (events & POLLOUT) {
            self->write_blocked = false;
            client_session_heard(session, now_ms, self->id);
        }
        if (events & ~POLLOUT)
            read_input(self, session, now_ms);
    }
}

static bool list_own(const struct sockets *sockets, struct buffer *polled)
{
    bool listed = true;
    for (struct client_socket *self = sockets->list; self && listed; self = self->next) {
        bool writing = self->state == SOCKET_DIALING
                           ? self->dialer.state == DIALER_CONNECTING
                           : channel_awaits_room(&self->channel, self->write_blocked);
        struct pollfd entry = {.fd = self->channel.socket,
                               .events = POLLIN | (writing ? POLLOUT : 0)};
        listed = buffer_try_append(polled, &entry, sizeof(entry));
    }
    return listed;
}

static bool list_polled(struct sockets *sockets, const struct pollfd *others, size_t other_count)
{
    sockets->polled.size = 0;
    return buffer_try_append(&sockets->polled, others, other_count * sizeof(*others)) &&
           list_own(sockets, &sockets->polled);
}

uint64_t sockets_watch(const struct sockets *sockets, struct buffer *polled, uint64_t deadline_ms)
{
    for (const struct client_socket *self = sockets->list; self; self = self->next)
        deadline_ms =
            self->state >= SOCKET_FAILED ? 0 : MIN(deadline_ms, self->dialer.move_on_at_ms);
    return list_own(sockets, polled) ? deadline_ms : 0;
}

void sockets_poll(struct sockets *sockets, struct client_session *session, uint64_t deadline_ms,
                  struct pollfd *others, size_t other_count)
{
    if (reap(sockets, session))
        deadline_ms = 0;
    for (struct client_socket *self = sockets->list; self; self = self->next)
        deadline_ms = MIN(deadline_ms, self->dialer.move_on_at_ms);
    uint64_t now_ms = sockets_now_ms();
    int timeout_ms = (int)MIN(MAX(deadline_ms, now_ms) - now_ms, INT_MAX);
    if (!list_polled(sockets, others, other_count)) {
        for (struct client_socket *self = sockets->list; self; self = self->next)
            fail(self, "out of memory");
        poll(others, other_count, sockets->list ? 0 : timeout_ms);
        reap(sockets, session);
        return;
    }
    struct pollfd *entry = (struct pollfd *)sockets->polled.data;
    if (poll(entry, sockets->polled.size / sizeof(*entry), timeout_ms) < 0)
        return;
    memcpy(others, entry, other_count * sizeof(*others));
    entry += other_count;
    now_ms = sockets_now_ms();
    for (struct client_socket *self = sockets->list; self; self = self->next, entry++)
        serve(self, entry->revents, session, now_ms);
    reap(sockets, session);
}
