/* One run of a worker's command on one message. The message reaches it only as standard input and
 * environment variables, never as words of a command line. It has a session of its own, so a Ctrl-C
 * at the terminal does not cut it short, and a signal to the job reaches all that it has started.
 */
#pragma once

#include "base/bytes.h"
#include "cli/framework/units.h"
#include "client/shardq.h"

#include <pthread.h>

struct job {
    pid_t pid;
    pthread_t watcher; /* ends when the process does, which gives a wait with a time limit */
    bool succeeded;
    struct phrase ending; /* "exited with 3" */
};

/* Whether `program` is an executable file, as a path or on PATH. */
bool job_program_exists(const char *program);

/* Returns 0 or an errno. The struct must stay at its address until the job has ended. */
int job_start(struct job *job, char *const *command, const char *queue,
              const shardq_message *message, struct slice input);
/* Waits for about `wait_ms`, and returns whether the job has ended. If so, its result is set, and
 * no function may be called on it again. */
bool job_wait(struct job *job, uint64_t wait_ms);
void job_signal(const struct job *job, int number);
