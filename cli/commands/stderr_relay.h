/* Passes the standard error of a worker's commands on to this process's, and notes each command's
 * last line that is not blank.
 *
 * A command that wrote straight to our standard error could go on doing so after this process was
 * killed or suspended, and so could what it left running in the background. To keep that true, the
 * relay is a process, in a session of its own, that lasts until every pipe to it has been closed.
 * It stalls only while our standard error does, which would have stalled the commands as well. */
#pragma once

#include "base/bytes.h"

#include <sys/types.h>

struct stderr_relay {
    struct relay_slot *slots; /* one for each worker, in memory that the two processes share */
    size_t slot_count;
    pid_t pid;
    int requests; /* a socket */
};

/* Returns false with errno. Call it before any thread is started. */
bool stderr_relay_start(struct stderr_relay *relay, size_t worker_count);
/* Gives what the commands have written a moment to come out. Call it once none is running. */
void stderr_relay_stop(struct stderr_relay *relay);

/* Returns the descriptor for the standard error of the worker's next command, which the caller must
 * close. It never blocks: if the relay is far behind or has been killed, it returns -1. */
int stderr_relay_open(const struct stderr_relay *relay, size_t worker);
/* Waits until all that has been written so far has come out, and returns the start of the last line
 * of the worker's command. That is empty if `wait_ms` were not enough. It has at most
 * LIMIT_REASON_BYTES, and lasts until the worker's next call. */
struct slice stderr_relay_last_line(const struct stderr_relay *relay, size_t worker,
                                    uint64_t wait_ms);
