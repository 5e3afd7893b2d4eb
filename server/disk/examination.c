#include "server/disk/examination.h"

#include "base/memory.h"
#include "server/disk/scrubber.h"
#include "server/log.h"
#include "server/restart.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The examination must read the disk itself, in case only the kernel's cached pages are bad. */
static void drop_cached_pages(const struct folder *folder)
{
    int file = openat(folder->directory, FOLDER_STORE "/" LMDB_DATA_FILE, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
}

static _Noreturn void examine(const struct folder *folder, unsigned timeout_s,
                              struct lmdb_problem *finding)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_DUMPABLE, 0);
    restart_forget();
    signal(SIGALRM, SIG_DFL);
    alarm(timeout_s);
    drop_cached_pages(folder);
    struct lmdb_problem problem;
    struct lmdb_store *store = lmdb_store_open(folder_path(folder, FOLDER_STORE), &problem);
    bool sound = store && scrub_structure(store, &problem);
    *finding = sound ? (struct lmdb_problem){0} : problem;
    _exit(sound ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool examination_finds_damage(const struct folder *folder, unsigned timeout_s,
                              struct lmdb_problem *problem)
{
    struct lmdb_problem *finding =
        mmap(NULL, sizeof(*finding), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memory_must(finding == MAP_FAILED ? NULL : finding);
    *finding = (struct lmdb_problem){.text = "the process that examines it did not finish"};

    log_event(NODE_INFO, "examining the store in a process of its own");
    pid_t child = fork();
    if (child == 0)
        examine(folder, timeout_s, finding);
    int status;
    bool ended = child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    *problem = *finding;
    munmap(finding, sizeof(*finding));

    if (ended && WIFSIGNALED(status) && restart_is_crash(WTERMSIG(status)))
        *problem = LMDB_CRASHES;
    else if (ended && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        log_event(NODE_INFO,
                  "the examination takes too long, and gives way to a scrub while serving");
    else if (ended && status == 0)
        log_event(NODE_INFO, "the examination found no damage, so the store is kept");
    else if (!problem->damage)
        log_event(NODE_WARNING, "could not examine the store, so it is kept: %s", problem->text);
    return problem->damage;
}
