#include "cli/commands/job.h"

#include "base/invariant.h"
#include "base/timing.h"
#include "base/vector.h"
#include "proto/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The variables are not called SHARDQ_KEY and so on, because a shardq that the command runs would
 * read those as its own options. */
#define VARIABLE_PREFIX "SHARDQ_MESSAGE_"

static bool is_executable(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool job_program_exists(const char *program)
{
    if (strchr(program, '/'))
        return is_executable(program);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        if (is_executable(phrase("%.*s%s%s", length, folder, length ? "/" : "", program).text))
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

static int spawn(pid_t *pid, char *const *command, char *const *environment, int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

    sigset_t signals;
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int error = posix_spawnp(pid, command[0], &actions, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int spawn_with_variables(pid_t *pid, char *const *command, const char *queue,
                                const shardq_message *message, int input)
{
    char key[sizeof VARIABLE_PREFIX "KEY=" + LIMIT_KEY_BYTES];
    snprintf(key, sizeof key, VARIABLE_PREFIX "KEY=%.*s", (int)message->key.size,
             message->key.size ? (const char *)message->key.data : "");
    struct phrase variables[] = {
        phrase(VARIABLE_PREFIX "QUEUE=%s", queue),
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
    int error = spawn(pid, command, environment.items, input);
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

int job_start(struct job *job, char *const *command, const char *queue,
              const shardq_message *message, struct slice input)
{
    int fd = open_input(input);
    if (fd < 0)
        return errno;
    int error = spawn_with_variables(&job->pid, command, queue, message, fd);
    close(fd);
    if (error)
        return error;
    error = pthread_create(&job->watcher, NULL, watch, job);
    if (error) {
        job_signal(job, SIGKILL);
        waitpid(job->pid, NULL, 0);
    }
    return error;
}

bool job_wait(struct job *job, uint64_t wait_ms)
{
    uint64_t until_ms = clock_ms(CLOCK_MONOTONIC) + wait_ms + 1;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000) * 1000000};
    if (pthread_clockjoin_np(job->watcher, NULL, CLOCK_MONOTONIC, &until) != 0)
        return false;
    int status = 0;
    INVARIANT(waitpid(job->pid, &status, 0) == job->pid);
    job->succeeded = status == 0;
    job->ending = WIFEXITED(status) ? phrase("exited with %d", WEXITSTATUS(status))
                                    : phrase("was ended by signal %d", WTERMSIG(status));
    return true;
}

void job_signal(const struct job *job, int number)
{
    kill(-job->pid, number);
}
