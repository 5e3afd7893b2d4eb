#include "cli/framework/lines.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10,
    DROPPED_BYTES = 4, /* the most that is cut from a line: a byte order mark and a CR */
};

static bool starts_with(struct slice line, const char *prefix)
{
    return line.size >= strlen(prefix) && memcmp(line.data, prefix, strlen(prefix)) == 0;
}

static bool is_blank(struct slice line)
{
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ' && line.data[i] != '\t')
            return false;
    return true;
}

/* The next line as it stands in the stream, without its LF. */
static enum lines_result cut_line(struct lines *lines, struct slice *line)
{
    size_t left = lines->held.size - lines->start;
    if (left == 0)
        return lines->ended ? LINES_END : LINES_NEEDS_READ;
    const uint8_t *start = lines->held.data + lines->start;
    const uint8_t *end = memchr(start + lines->searched, '\n', left - lines->searched);
    if (!end && !lines->ended && left <= lines->most_bytes + DROPPED_BYTES) {
        lines->searched = left;
        return LINES_NEEDS_READ;
    }
    *line = (struct slice){start, end ? (size_t)(end - start) : left};
    lines->start += line->size + (end != NULL);
    lines->searched = 0;
    lines->number++;
    return LINES_ONE;
}

enum lines_result lines_next(struct lines *lines, struct slice *line)
{
    enum lines_result result;
    while ((result = cut_line(lines, line)) == LINES_ONE) {
        if (lines->number == 1) {
            if (starts_with(*line, "\xff\xfe") || starts_with(*line, "\xfe\xff"))
                return LINES_UTF16;
            size_t mark = starts_with(*line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
            *line = (struct slice){line->data + mark, line->size - mark};
        }
        if (line->size && line->data[line->size - 1] == '\r')
            line->size--;
        if (lines->number == 1 && lines->ended && memchr(line->data, '\r', line->size))
            return LINES_ONLY_CR;
        if (line->size > lines->most_bytes)
            return LINES_TOO_LONG;
        if (!is_blank(*line))
            break;
    }
    return result;
}

bool lines_read(struct lines *lines)
{
    struct buffer *held = &lines->held;
    if (lines->start) {
        held->size -= lines->start;
        memmove(held->data, held->data + lines->start, held->size);
        lines->start = 0;
    }
    buffer_reserve(held, READ_BYTES);
    ssize_t size = read(lines->fd, held->data + held->size, READ_BYTES);
    if (size < 0 && errno == EAGAIN)
        return poll(&(struct pollfd){lines->fd, POLLIN, 0}, 1, -1) >= 0 || errno == EINTR;
    if (size < 0)
        return errno == EINTR;
    held->size += (size_t)size;
    lines->ended = size == 0;
    return true;
}
