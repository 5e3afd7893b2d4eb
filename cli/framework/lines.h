/* Cutting a stream into lines, with few and large reads. A line ends in LF or CRLF, or with the
 * stream. A leading byte order mark and blank lines are dropped. */
#pragma once

#include "base/bytes.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Start it as {.fd, .most_bytes}, and free `held` at the end. */
struct lines {
    int fd;
    size_t most_bytes;
    uint64_t number; /* of the line last returned or refused, from 1 */
    struct buffer held;
    size_t start;    /* where the next line starts in `held` */
    size_t searched; /* how much of that line is known to have no end */
    bool ended;
};

enum lines_result {
    LINES_ONE,
    LINES_NEEDS_READ, /* call lines_read() */
    LINES_END,
    LINES_TOO_LONG, /* known without reading to the line's end */
    LINES_UTF16,
    LINES_ONLY_CR, /* the stream has no LF, but CRs where lines seem to end */
};

/* Never blocks. The line is valid until lines_read(). */
enum lines_result lines_next(struct lines *lines, struct slice *line);
/* Reads once, and may block. False with errno. */
bool lines_read(struct lines *lines);
