/* One of dev-cluster's children. It is in a process group of its own, so that Ctrl-C reaches only
 * the parent, which stops the children in order; and it never outlives that parent. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <sys/types.h>

/* All zero is a process with no command yet. */
struct dev_process {
    char *name;
    char *log;            /* the path that its output is appended to */
    VECTOR(char *) words; /* its command line */
    pid_t pid;            /* 0 while it is down */
};

/* Formats a string, which the caller frees. */
__attribute__((format(printf, 1, 2))) char *dev_text(const char *format, ...);

/* These add to the command line. The word and the flag are copied, and `value` is taken over. */
void dev_process_word(struct dev_process *process, const char *word);
void dev_process_flag(struct dev_process *process, const char *flag, char *value);
void dev_process_free(struct dev_process *process);

/* Returns 0, or the errno of why the program could not be run. */
int dev_process_start(struct dev_process *process);

/* Whether it has ended since the last call, and then with what wait status. It does not wait. */
bool dev_process_reap(struct dev_process *process, int *status);

/* Does nothing if the process is down. A stopped process is continued, so that it gets the signal.
 */
void dev_process_signal(const struct dev_process *process, int number);

/* Reports the last lines of its log. */
void dev_process_report_log(const struct dev_process *process);
