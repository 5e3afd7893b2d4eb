#include "server/inbox.h"

#include "proto/frame.h"
#include "proto/limits.h"

#include <sys/param.h>

static size_t expected_bytes(struct slice start)
{
    return FRAME_PREFIX_BYTES +
           (start.size < FRAME_PREFIX_BYTES ? 0 : frame_message_size(start.data));
}

size_t inbox_expected_bytes(const struct inbox *inbox)
{
    return expected_bytes(buffer_slice(&inbox->unfinished));
}

long inbox_read(struct inbox *inbox, struct channel *channel, uint8_t scratch[INBOX_SCRATCH_BYTES],
                bool *more)
{
    struct buffer *unfinished = &inbox->unfinished;
    struct iovec parts[2] = {{scratch, 0}, {scratch, INBOX_SCRATCH_BYTES}};
    if (unfinished->size) {
        size_t room = MIN(inbox_expected_bytes(inbox) - unfinished->size, unfinished->size);
        buffer_reserve(unfinished, room);
        parts[0] = (struct iovec){unfinished->data + unfinished->size, room};
    }
    long count = channel_readv(channel, parts, 2);
    size_t size = count > 0 ? (size_t)count : 0;
    size_t direct = MIN(size, parts[0].iov_len);
    unfinished->size += direct;
    inbox->unread = (struct slice){scratch, size - direct};
    *more = inbox->unread.size == INBOX_SCRATCH_BYTES;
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
    struct slice taken = take_unread(inbox, inbox_expected_bytes(inbox) - inbox->unfinished.size);
    buffer_append(&inbox->unfinished, taken.data, taken.size);
}

enum inbox_result inbox_next(struct inbox *inbox, struct slice *message)
{
    if (inbox->lent)
        inbox_free(inbox);
    struct slice frame;
    if (!inbox->unfinished.size && expected_bytes(inbox->unread) <= inbox->unread.size) {
        frame = take_unread(inbox, expected_bytes(inbox->unread));
    } else {
        if (inbox->unfinished.size < FRAME_PREFIX_BYTES)
            fill_unfinished(inbox);
        if (inbox_expected_bytes(inbox) > FRAME_PREFIX_BYTES + LIMIT_FRAME_BYTES)
            return INBOX_TOO_LARGE;
        fill_unfinished(inbox);
        if (inbox->unfinished.size < inbox_expected_bytes(inbox))
            return INBOX_EMPTY;
        frame = buffer_slice(&inbox->unfinished);
        inbox->lent = true;
    }
    *message = (struct slice){frame.data + FRAME_PREFIX_BYTES, frame.size - FRAME_PREFIX_BYTES};
    return INBOX_FRAME;
}

void inbox_free(struct inbox *inbox)
{
    buffer_free(&inbox->unfinished);
    inbox->lent = false;
}
