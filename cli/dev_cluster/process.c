#include "cli/dev_cluster/process.h"

#include "base/units.h"
#include "cli/framework/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REPORTED_LINES = 3
};

char *dev_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_must(length < 0 ? NULL : text);
}

void dev_process_word(struct dev_process *process, const char *word)
{
    VECTOR_PUSH(&process->words, memory_must(strdup(word)));
}

void dev_process_flag(struct dev_process *process, const char *flag, char *value)
{
    dev_process_word(process, flag);
    VECTOR_PUSH(&process->words, value);
}

void dev_process_free(struct dev_process *process)
{
    VECTOR_EACH (word, &process->words)
        free(*word);
    VECTOR_FREE(&process->words);
    free(process->name);
    free(process->log);
}

/* etcd refuses to start when a variable names the same setting as a flag. */
static char **without_etcd_settings(char **variables)
{
    char **end = variables;
    for (char **variable = variables; *variable; variable++)
        if (strncmp(*variable, "ETCD_", strlen("ETCD_")) != 0)
            *end++ = *variable;
    *end = NULL;
    return variables;
}

/* Runs in the forked child, and returns only on failure. */
static void exec_child(struct dev_process *process, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    int log = open(process->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 || setpgid(0, 0) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent ||
        sigprocmask(SIG_SETMASK, &none, NULL))
        return;
    VECTOR_PUSH(&process->words, NULL);
    execvpe(process->words.items[0], process->words.items, without_etcd_settings(environ));
}

int dev_process_start(struct dev_process *process)
{
    int exec_error[2]; /* closed by a successful exec; otherwise it carries the errno */
    if (pipe2(exec_error, O_CLOEXEC))
        return errno;
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        exec_child(process, parent);
        _exit(write(exec_error[1], &errno, sizeof errno) < 0);
    }
    int failure = child < 0 ? errno : 0;
    close(exec_error[1]);
    if (read(exec_error[0], &failure, sizeof failure) > 0)
        waitpid(child, NULL, 0);
    close(exec_error[0]);
    process->pid = failure ? 0 : child;
    return failure;
}

bool dev_process_reap(struct dev_process *process, int *status)
{
    if (!process->pid || waitpid(process->pid, status, WNOHANG) <= 0)
        return false;
    process->pid = 0;
    return true;
}

void dev_process_signal(const struct dev_process *process, int number)
{
    if (process->pid) {
        kill(process->pid, number);
        kill(process->pid, SIGCONT);
    }
}

void dev_process_report_log(const struct dev_process *process)
{
    FILE *log = fopen(process->log, "re");
    if (!log)
        return;
    struct phrase lines[REPORTED_LINES];
    size_t count = 0;
    for (struct phrase line; fgets(line.text, sizeof line.text, log); count++)
        lines[count % REPORTED_LINES] = line;
    (void)fclose(log);
    for (size_t i = count > REPORTED_LINES ? count - REPORTED_LINES : 0; i < count; i++) {
        const char *text = lines[i % REPORTED_LINES].text;
        report("  %s: %.*s", process->name, (int)strcspn(text, "\n"), text);
    }
}
