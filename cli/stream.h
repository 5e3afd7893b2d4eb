/* Standard output for commands that print much: a write for each batch, and none held back. */
#ifndef SHARDQ_CLI_STREAM_H
#define SHARDQ_CLI_STREAM_H

#include "base/bytes.h"

/* 0, or the error that a write is already known to meet. */
int stream_probe(void);

/* Returns how much was written. If that is not all, errno says why: it is EINTR once the user has
 * asked twice to stop. */
size_t stream_write(int fd, struct slice bytes);

#endif
