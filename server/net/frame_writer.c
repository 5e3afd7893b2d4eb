#include "server/net/frame_writer.h"

#include <errno.h>

enum {
    PARTS_PER_WRITE = 256
};

void frame_writer_add(struct frame_writer *writer, struct frame *frame)
{
    VECTOR_PUSH(&writer->frames, frame);
    writer->waiting_bytes += frame->size;
}

static ssize_t write_from(const struct frame_writer *writer, size_t first, struct channel *channel)
{
    struct iovec parts[PARTS_PER_WRITE];
    size_t count = 0;
    for (size_t i = first; count < PARTS_PER_WRITE && i < writer->frames.count; i++)
        count += frame_parts(writer->frames.items[i], i == first ? writer->written_bytes : 0,
                             parts + count, PARTS_PER_WRITE - count);
    return channel_writev(channel, parts, count);
}

bool frame_writer_write(struct frame_writer *writer, struct channel *channel)
{
    size_t done = 0;
    bool broken = false;
    while (done < writer->frames.count) {
        ssize_t written = write_from(writer, done, channel);
        if (written < 0) {
            broken = errno != EAGAIN && errno != EINTR;
            break;
        }
        writer->waiting_bytes -= (size_t)written;
        writer->written_bytes += (size_t)written;
        while (done < writer->frames.count &&
               writer->written_bytes >= writer->frames.items[done]->size) {
            writer->written_bytes -= writer->frames.items[done]->size;
            frame_free(writer->frames.items[done++]);
        }
    }
    VECTOR_REMOVE(&writer->frames, 0, done);
    if (!writer->frames.count)
        frame_writer_free(writer);
    return !broken;
}

void frame_writer_free(struct frame_writer *writer)
{
    VECTOR_EACH (frame, &writer->frames)
        frame_free(*frame);
    VECTOR_FREE(&writer->frames);
    *writer = (struct frame_writer){0};
}
