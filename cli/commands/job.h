/* One run of a worker's command on one message. The message reaches it only as standard input and
 * environment variables, never as words of a command line. It has a session of its own, so a Ctrl-C
 * at the terminal does not cut it short, and a signal to the job reaches all that it has started.
 */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "cli/commands/watchdog.h"
#include "client/shardq.h"

#include <pthread.h>

/* What every run has in common. */
struct job_command {
    struct phrase path;
    char *const *words;
    const char *queue;
};

struct job {
    pid_t pid;
    struct watched_job *watched;
    int error_fd;      /* for its standard error, or -1 if it is to share ours */
    pthread_t watcher; /* ends when the process does, which gives a wait with a time limit */
    bool succeeded;
    bool stopped;         /* it was told to end, by job_signal() or by the watchdog */
    struct phrase ending; /* "exited with 3" */
};

/* Finds the executable file that `program` names, as a path or on PATH. */
bool job_find_program(const char *program, struct phrase *path);

/* Returns 0 or an errno. Set `job->watched`, with its deadlines, and `error_fd`. The struct must
 * stay at its address until the job has ended. The stop signals must be blocked. */
int job_start(struct job *job, const struct job_command *command, const shardq_message *message,
              const char *id, struct slice input);
/* Waits for about `wait_ms`, and returns whether the job has ended. If so, its result is set, and
 * no function may be called on it again. A job that was stopped leaves no process in its group. */
bool job_wait(struct job *job, uint64_t wait_ms);
void job_signal(const struct job *job, int number);
