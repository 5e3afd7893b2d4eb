#include "server/net/outbox.h"

#include <errno.h>

enum {
    FRAMES_PER_WRITE = 256
};

void outbox_add(struct outbox *outbox, struct frame *frame)
{
    VECTOR_PUSH(&outbox->frames, frame);
    outbox->waiting_bytes += frame->size;
}

static ssize_t write_from(const struct outbox *outbox, size_t first, struct channel *channel)
{
    struct iovec parts[FRAMES_PER_WRITE];
    size_t count = 0;
    for (; count < FRAMES_PER_WRITE && first + count < outbox->frames.count; count++) {
        struct frame *frame = outbox->frames.items[first + count];
        size_t skip = count == 0 ? outbox->written_bytes : 0;
        parts[count] = (struct iovec){frame->data + skip, frame->size - skip};
    }
    return channel_writev(channel, parts, count);
}

bool outbox_write(struct outbox *outbox, struct channel *channel)
{
    size_t done = 0;
    bool broken = false;
    while (done < outbox->frames.count) {
        ssize_t written = write_from(outbox, done, channel);
        if (written < 0) {
            broken = errno != EAGAIN && errno != EINTR;
            break;
        }
        outbox->waiting_bytes -= (size_t)written;
        outbox->written_bytes += (size_t)written;
        while (done < outbox->frames.count &&
               outbox->written_bytes >= outbox->frames.items[done]->size) {
            outbox->written_bytes -= outbox->frames.items[done]->size;
            free(outbox->frames.items[done++]);
        }
    }
    VECTOR_REMOVE(&outbox->frames, 0, done);
    if (!outbox->frames.count)
        outbox_free(outbox);
    return !broken;
}

void outbox_free(struct outbox *outbox)
{
    VECTOR_EACH (frame, &outbox->frames)
        free(*frame);
    VECTOR_FREE(&outbox->frames);
    *outbox = (struct outbox){0};
}
