#include "cli/commands/job.h"

#include "base/invariant.h"
#include "base/timing.h"
#include "base/vector.h"
#include "cli/framework/interrupt.h"
#include "proto/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The variables are not called SHARDQ_KEY and so on, because a shardq that the command runs would
 * read those as its own options. */
#define VARIABLE_PREFIX "SHARDQ_MESSAGE_"

enum {
    EXIT_NOT_STARTED = 127
};

static bool is_executable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool job_find_program(const char *program, struct phrase *path)
{
    *path = phrase("%s", program);
    if (strchr(program, '/'))
        return is_executable(path->text);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        *path = phrase("%.*s%s%s", length, folder, length ? "/" : "", program);
        if (is_executable(path->text))
            return true;
        folder += length;
        if (!*folder)
            return false;
    }
}

/* A file in memory, unlike a pipe, takes the whole body whether or not the command reads it. */
static int open_input(struct slice input)
{
    int fd = memfd_create("shardq-message", MFD_CLOEXEC);
    if (fd < 0 || input.size == 0 || pwrite(fd, input.data, input.size, 0) == (ssize_t)input.size)
        return fd;
    close(fd);
    errno = ENOMEM;
    return -1;
}

/* It shares its parent's memory until execve(), and so makes nothing but system calls. */
static _Noreturn void become_command(const struct job *job, const struct job_command *command,
                                     char *const *environment, int input)
{
    struct watched_job *watched = job->watched;
    setsid();
    watched->group = getpid();
    sigset_t signals = interrupt_signals();
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        bool caught = sigismember(&signals, number) && sigaction(number, NULL, &action) == 0 &&
                      action.sa_handler != SIG_IGN;
        if (caught || number == SIGPIPE)
            sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    }
    sigemptyset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    if (job->error_fd >= 0)
        dup2(job->error_fd, STDERR_FILENO);
    if (dup2(input, STDIN_FILENO) == STDIN_FILENO && fcntl(STDIN_FILENO, F_SETFD, 0) == 0)
        execve(command->path.text, command->words, environment);
    watched->start_error = errno;
    _exit(EXIT_NOT_STARTED);
}

/* The new process itself gives its group to the watchdog, before the command can do anything. After
 * posix_spawn() there would be a moment in which a kill of this process left it unwatched. */
static int spawn(struct job *job, const struct job_command *command, char *const *environment,
                 int input)
{
    job->watched->start_error = job->watched->signalled = 0;
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = vfork();
    if (pid == 0)
        become_command(job, command, environment, input);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    job->pid = pid;
    return pid < 0 ? errno : 0;
}

static int spawn_with_variables(struct job *job, const struct job_command *command,
                                const shardq_message *message, const char *id, int input)
{
    char key[sizeof VARIABLE_PREFIX "KEY=" + LIMIT_KEY_BYTES];
    snprintf(key, sizeof key, VARIABLE_PREFIX "KEY=%.*s", (int)message->key.size,
             message->key.size ? (const char *)message->key.data : "");
    struct phrase variables[] = {
        phrase(VARIABLE_PREFIX "QUEUE=%s", command->queue),
        phrase(VARIABLE_PREFIX "ID=%s", id),
        phrase(VARIABLE_PREFIX "DEDUP_ID=%.*s", (int)message->dedup_id.size,
               message->dedup_id.size ? (const char *)message->dedup_id.data : ""),
        phrase(VARIABLE_PREFIX "SEQ=%" PRIu64, message->seq),
        phrase(VARIABLE_PREFIX "PARTITION=%" PRIu32, message->partition),
        phrase(VARIABLE_PREFIX "DELIVERIES=%" PRIu32, message->deliveries),
    };
    VECTOR(char *) environment = {0};
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
            VECTOR_PUSH(&environment, *variable);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        VECTOR_PUSH(&environment, variables[i].text);
    VECTOR_PUSH(&environment, key);
    VECTOR_PUSH(&environment, NULL);
    int error = spawn(job, command, environment.items, input);
    VECTOR_FREE(&environment);
    return error;
}

/* The watcher leaves the process unreaped, so that its pid is not reused while job_signal() may
 * still be called. */
static void *watch(void *context)
{
    const struct job *job = context;
    waitid(P_PID, (id_t)job->pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    return NULL;
}

/* Returns the leader's wait status. */
static int reap(struct job *job)
{
    job->stopped = job->watched->signalled == job->pid;
    if (job->stopped)
        job_signal(job, SIGKILL);
    job->watched->group = 0;
    int status = 0;
    INVARIANT(waitpid(job->pid, &status, 0) == job->pid);
    return status;
}

int job_start(struct job *job, const struct job_command *command, const shardq_message *message,
              const char *id, struct slice input)
{
    int fd = open_input(input);
    if (fd < 0)
        return errno;
    int error = spawn_with_variables(job, command, message, id, fd);
    close(fd);
    if (error)
        return error;
    error = job->watched->start_error;
    if (!error)
        error = pthread_create(&job->watcher, NULL, watch, job);
    if (error) {
        job_signal(job, SIGKILL);
        reap(job);
    }
    return error;
}

bool job_wait(struct job *job, uint64_t wait_ms)
{
    uint64_t until_ms = clock_ms(CLOCK_MONOTONIC) + wait_ms + 1;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000) * 1000000};
    if (pthread_clockjoin_np(job->watcher, NULL, CLOCK_MONOTONIC, &until) != 0)
        return false;
    int status = reap(job);
    job->succeeded = status == 0;
    job->ending = WIFEXITED(status) ? phrase("exited with %d", WEXITSTATUS(status))
                                    : phrase("was ended by signal %d", WTERMSIG(status));
    return true;
}

void job_signal(const struct job *job, int number)
{
    job->watched->signalled = job->pid;
    kill(-job->pid, number);
}
