#include "server/net/frame_reader.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <sys/ioctl.h>
#include <sys/param.h>

enum {
    GROWTH = 4 /* how many times its bytes so far a frame may hold, once the pool is half used */
};

static size_t prefix_bytes(const struct frame_reader *reader)
{
    return reader->pool->codec->prefix_bytes;
}

/* The size of the frame that begins with `start`, as far as that tells: at least a prefix. */
static size_t expected_bytes(const struct frame_reader *reader, struct slice start)
{
    size_t prefix = prefix_bytes(reader);
    return prefix + (start.size < prefix ? 0 : reader->pool->codec->message_size(start.data));
}

static size_t whole_bytes(const struct frame_reader *reader)
{
    return expected_bytes(reader, buffer_slice(&reader->unfinished));
}

static size_t small_read_bytes(const struct channel *channel)
{
    return channel->ssl ? CHANNEL_RECORD_BYTES : READER_SMALL_READ_BYTES;
}

static bool is_counted(const struct frame_reader *reader)
{
    return !reader->exempt && reader != reader->pool->overdraft &&
           reader != reader->pool->overdraft_arrived;
}

static bool fits(const struct frame_reader *reader, size_t capacity, size_t limit_bytes)
{
    return !is_counted(reader) ||
           reader->pool->held_bytes - reader->counted_bytes + capacity <= limit_bytes;
}

/* Gives the unfinished frame its whole size if the pool has plenty, and otherwise `at_least`. */
static void grow(struct frame_reader *reader, size_t at_least)
{
    struct buffer *unfinished = &reader->unfinished;
    size_t whole = whole_bytes(reader);
    bool plenty = !is_counted(reader) ||
                  (!reader->pool->full && fits(reader, whole, reader->pool->limit_bytes / 2));
    unfinished->capacity = plenty ? whole : at_least;
    unfinished->data = memory_resize(unfinished->data, unfinished->capacity);
    reader->pool->held_bytes -= reader->counted_bytes;
    reader->counted_bytes = is_counted(reader) ? unfinished->capacity : 0;
    reader->pool->held_bytes += reader->counted_bytes;
}

static bool rest_has_arrived(const struct frame_reader *reader, const struct channel *channel)
{
    int waiting = 0;
    ioctl(channel->socket, FIONREAD, &waiting);
    return reader->unfinished.size + (size_t)waiting >= whole_bytes(reader);
}

bool frame_reader_make_room(struct frame_reader *reader, const struct channel *channel)
{
    struct reader_pool *pool = reader->pool;
    const struct buffer *unfinished = &reader->unfinished;
    if (unfinished->size < prefix_bytes(reader) || unfinished->size < unfinished->capacity)
        return true;
    /* A frame that has gone past the limit must finish, because the others wait for its place. */
    if (pool->full && is_counted(reader) && whole_bytes(reader) > CHANNEL_RECORD_BYTES)
        return false;
    size_t capacity =
        MIN(whole_bytes(reader), reader->waited ? SIZE_MAX : GROWTH * unfinished->size);
    if (whole_bytes(reader) > small_read_bytes(channel) &&
        !fits(reader, capacity, pool->limit_bytes)) {
        reader->waited = true;
        if (!pool->overdraft_arrived && rest_has_arrived(reader, channel))
            pool->overdraft_arrived = reader;
        else if (!pool->overdraft)
            pool->overdraft = reader;
        else
            return false;
    }
    grow(reader, capacity);
    return true;
}

long frame_reader_read(struct frame_reader *reader, struct channel *channel, bool *more)
{
    struct reader_pool *pool = reader->pool;
    struct buffer *unfinished = &reader->unfinished;
    bool ample = reader->exempt || (!pool->full && pool->held_bytes < pool->limit_bytes);
    bool large = reader->last_was_large || whole_bytes(reader) >= FRAME_LARGE_BYTES;
    size_t scratch_bytes = large ? CHANNEL_RECORD_BYTES : READER_SCRATCH_BYTES;
    struct iovec parts[2] = {{pool->scratch, 0},
                             {pool->scratch, ample ? scratch_bytes : small_read_bytes(channel)}};
    if (unfinished->size)
        parts[0] = (struct iovec){unfinished->data + unfinished->size,
                                  unfinished->capacity - unfinished->size};
    long count = channel_readv(channel, parts, 2);
    size_t size = count > 0 ? (size_t)count : 0;
    size_t direct = MIN(size, parts[0].iov_len);
    unfinished->size += direct;
    reader->unread = (struct slice){pool->scratch, size - direct};
    *more = reader->unread.size == parts[1].iov_len;
    return count;
}

static struct slice take_unread(struct frame_reader *reader, size_t at_most)
{
    struct slice taken = {reader->unread.data, MIN(at_most, reader->unread.size)};
    reader->unread.data += taken.size;
    reader->unread.size -= taken.size;
    return taken;
}

static void fill_unfinished(struct frame_reader *reader)
{
    struct slice taken = take_unread(reader, whole_bytes(reader) - reader->unfinished.size);
    if (reader->unfinished.size + taken.size > reader->unfinished.capacity)
        grow(reader, reader->unfinished.size + taken.size);
    buffer_append(&reader->unfinished, taken.data, taken.size);
}

enum reader_result frame_reader_next(struct frame_reader *reader, struct slice *message)
{
    if (reader->lent)
        frame_reader_free(reader);
    size_t prefix = prefix_bytes(reader);
    struct slice frame;
    if (!reader->unfinished.size && expected_bytes(reader, reader->unread) <= reader->unread.size) {
        frame = take_unread(reader, expected_bytes(reader, reader->unread));
        if (frame.size > prefix + reader->max_message_bytes)
            return READER_TOO_LARGE;
    } else {
        if (reader->unfinished.size < prefix)
            fill_unfinished(reader);
        if (whole_bytes(reader) > prefix + reader->max_message_bytes)
            return READER_TOO_LARGE;
        fill_unfinished(reader);
        if (reader->unfinished.size < whole_bytes(reader))
            return READER_EMPTY;
        frame = buffer_slice(&reader->unfinished);
        reader->lent = true;
        if (frame.size >= FRAME_LARGE_BYTES)
            reader->large = memory_must(payload_adopt(&reader->unfinished));
    }
    reader->last_was_large = frame.size >= FRAME_LARGE_BYTES;
    *message = (struct slice){frame.data + prefix, frame.size - prefix};
    return READER_FRAME;
}

void frame_reader_free(struct frame_reader *reader)
{
    struct reader_pool *pool = reader->pool;
    if (pool->overdraft == reader)
        pool->overdraft = NULL;
    if (pool->overdraft_arrived == reader)
        pool->overdraft_arrived = NULL;
    INVARIANT(pool->held_bytes >= reader->counted_bytes);
    pool->held_bytes -= reader->counted_bytes;
    reader->counted_bytes = 0;
    buffer_free(&reader->unfinished);
    payload_release(reader->large);
    reader->large = NULL;
    reader->lent = reader->waited = false;
}
