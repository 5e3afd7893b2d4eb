#include "server/net/inbox.h"

#include "base/memory.h"
#include "proto/frame.h"

#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    GROWTH = 4
};

static size_t expected_bytes(struct slice start)
{
    return FRAME_PREFIX_BYTES +
           (start.size < FRAME_PREFIX_BYTES ? 0 : frame_message_size(start.data));
}

static size_t whole_bytes(const struct inbox *inbox)
{
    return expected_bytes(buffer_slice(&inbox->unfinished));
}

static size_t sip_bytes(const struct channel *channel)
{
    return channel->ssl ? CHANNEL_RECORD_BYTES : INBOX_SIP_BYTES;
}

static bool is_counted(const struct inbox *inbox)
{
    return !inbox->exempt && inbox != inbox->pool->finisher && inbox != inbox->pool->sprinter;
}

static bool fits(const struct inbox *inbox, size_t capacity, size_t limit_bytes)
{
    return !is_counted(inbox) ||
           inbox->pool->held_bytes - inbox->counted_bytes + capacity <= limit_bytes;
}

static void grow(struct inbox *inbox, size_t at_least)
{
    struct buffer *unfinished = &inbox->unfinished;
    size_t whole = whole_bytes(inbox);
    unfinished->capacity = fits(inbox, whole, inbox->pool->limit_bytes / 2) ? whole : at_least;
    unfinished->data = memory_resize(unfinished->data, unfinished->capacity);
    inbox->pool->held_bytes -= inbox->counted_bytes;
    inbox->counted_bytes = is_counted(inbox) ? unfinished->capacity : 0;
    inbox->pool->held_bytes += inbox->counted_bytes;
}

static bool rest_has_arrived(const struct inbox *inbox, const struct channel *channel)
{
    int waiting = 0;
    ioctl(channel->socket, FIONREAD, &waiting);
    return inbox->unfinished.size + (size_t)waiting >= whole_bytes(inbox);
}

bool inbox_make_room(struct inbox *inbox, const struct channel *channel)
{
    struct inbox_pool *pool = inbox->pool;
    const struct buffer *unfinished = &inbox->unfinished;
    if (unfinished->size < FRAME_PREFIX_BYTES || unfinished->size < unfinished->capacity)
        return true;
    size_t capacity = MIN(whole_bytes(inbox), inbox->waited ? SIZE_MAX : GROWTH * unfinished->size);
    if (whole_bytes(inbox) > sip_bytes(channel) && !fits(inbox, capacity, pool->limit_bytes)) {
        inbox->waited = true;
        if (!pool->sprinter && rest_has_arrived(inbox, channel))
            pool->sprinter = inbox;
        else if (!pool->finisher)
            pool->finisher = inbox;
        else
            return false;
    }
    grow(inbox, capacity);
    return true;
}

long inbox_read(struct inbox *inbox, struct channel *channel, bool *more)
{
    struct inbox_pool *pool = inbox->pool;
    struct buffer *unfinished = &inbox->unfinished;
    bool ample = inbox->exempt || pool->held_bytes < pool->limit_bytes;
    struct iovec parts[2] = {{pool->scratch, 0},
                             {pool->scratch, ample ? INBOX_SCRATCH_BYTES : sip_bytes(channel)}};
    if (unfinished->size)
        parts[0] = (struct iovec){unfinished->data + unfinished->size,
                                  unfinished->capacity - unfinished->size};
    long count = channel_readv(channel, parts, 2);
    size_t size = count > 0 ? (size_t)count : 0;
    size_t direct = MIN(size, parts[0].iov_len);
    unfinished->size += direct;
    inbox->unread = (struct slice){pool->scratch, size - direct};
    *more = inbox->unread.size == parts[1].iov_len;
    return count;
}

static struct slice take_unread(struct inbox *inbox, size_t at_most)
{
    struct slice taken = {inbox->unread.data, MIN(at_most, inbox->unread.size)};
    inbox->unread.data += taken.size;
    inbox->unread.size -= taken.size;
    return taken;
}

static void fill_unfinished(struct inbox *inbox)
{
    struct slice taken = take_unread(inbox, whole_bytes(inbox) - inbox->unfinished.size);
    if (inbox->unfinished.size + taken.size > inbox->unfinished.capacity)
        grow(inbox, inbox->unfinished.size + taken.size);
    buffer_append(&inbox->unfinished, taken.data, taken.size);
}

enum inbox_result inbox_next(struct inbox *inbox, struct slice *message)
{
    if (inbox->lent)
        inbox_free(inbox);
    struct slice frame;
    if (!inbox->unfinished.size && expected_bytes(inbox->unread) <= inbox->unread.size) {
        frame = take_unread(inbox, expected_bytes(inbox->unread));
        if (frame.size > FRAME_PREFIX_BYTES + inbox->most_bytes)
            return INBOX_TOO_LARGE;
    } else {
        if (inbox->unfinished.size < FRAME_PREFIX_BYTES)
            fill_unfinished(inbox);
        if (whole_bytes(inbox) > FRAME_PREFIX_BYTES + inbox->most_bytes)
            return INBOX_TOO_LARGE;
        fill_unfinished(inbox);
        if (inbox->unfinished.size < whole_bytes(inbox))
            return INBOX_EMPTY;
        frame = buffer_slice(&inbox->unfinished);
        inbox->lent = true;
    }
    *message = (struct slice){frame.data + FRAME_PREFIX_BYTES, frame.size - FRAME_PREFIX_BYTES};
    return INBOX_FRAME;
}

void inbox_free(struct inbox *inbox)
{
    struct inbox_pool *pool = inbox->pool;
    if (pool->finisher == inbox)
        pool->finisher = NULL;
    if (pool->sprinter == inbox)
        pool->sprinter = NULL;
    pool->held_bytes -= inbox->counted_bytes;
    inbox->counted_bytes = 0;
    buffer_free(&inbox->unfinished);
    inbox->lent = inbox->waited = false;
}
