#include "server/restart.h"

#include "base/memory.h"
#include "broker/store/lmdb_store.h"

#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define CAUSE_VARIABLE "_SHARDQ_RESTART"

static char *const cause_settings[] = {
    [RESTART_SUSPECT] = CAUSE_VARIABLE "=suspect",
    [RESTART_DAMAGED] = CAUSE_VARIABLE "=damaged",
    [RESTART_CRASHING] = CAUSE_VARIABLE "=crashing",
    [RESTART_OUTDATED] = CAUSE_VARIABLE "=outdated",
};

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE};

/* A signal handler takes no argument and may not allocate, so all that it needs waits here. */
static struct {
    char *const *argv;
    char **environment; /* its first entry is left for the cause */
    volatile sig_atomic_t after_writing;
    volatile sig_atomic_t after_reading;
    struct sigaction before[NSIG];
} prepared;

_Noreturn void restart_now(enum restart_cause cause)
{
    static const char complaint[] = "shardq: cannot restart itself to deal with its store\n";
    prepared.environment[0] = cause_settings[cause];
    execve("/proc/self/exe", prepared.argv, prepared.environment);
    (void)!write(STDERR_FILENO, complaint, sizeof(complaint) - 1);
    _exit(EXIT_FAILURE);
}

static void on_crash(int number, siginfo_t *origin, void *unused)
{
    (void)unused;
    enum lmdb_activity activity = lmdb_activity();
    int cause = activity == LMDB_WRITING ? prepared.after_writing : prepared.after_reading;
    if (activity != LMDB_IDLE && cause != RESTART_NONE)
        restart_now((enum restart_cause)cause);
    /* A fault comes again by itself, with its address, once the handler returns. */
    sigaction(number, &prepared.before[number], NULL);
    if (origin->si_code <= 0)
        raise(number);
}

enum restart_cause restart_prepare(char *const argv[])
{
    enum restart_cause cause = RESTART_NONE;
    const char *text = getenv(CAUSE_VARIABLE);
    if (text) {
        for (size_t i = RESTART_SUSPECT; i < COUNT_OF(cause_settings); i++)
            if (strcmp(text, strchr(cause_settings[i], '=') + 1) == 0)
                cause = (enum restart_cause)i;
        unsetenv(CAUSE_VARIABLE);
        prctl(PR_SET_NAME, basename(argv[0])); /* or it would be listed as "exe" */
    }
    size_t count = 0;
    while (environ[count])
        count++;
    prepared.argv = argv;
    prepared.environment = memory_zeroed(count + 2, sizeof(char *));
    memcpy(prepared.environment + 1, environ, count * sizeof(char *));

    /* SA_NODEFER, because a signal that is blocked stays so across execve(). */
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &action, &prepared.before[crash_signals[i]]);
    return cause;
}

void restart_on_crash(enum restart_cause writing, enum restart_cause reading)
{
    prepared.after_writing = (sig_atomic_t)writing;
    prepared.after_reading = (sig_atomic_t)reading;
}

void restart_forget(void)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        signal(crash_signals[i], SIG_DFL);
}

bool restart_is_crash(int signal_number)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        if (crash_signals[i] == signal_number)
            return true;
    return false;
}
