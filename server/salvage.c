#include "server/salvage.h"

#include "broker/broker.h"
#include "broker/record.h"
#include "server/log.h"
#include "server/scrubber.h"
#include "server/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define DATA_FILE FOLDER_STORE "/" LMDB_DATA_FILE

enum {
    EXIT_DAMAGED = 3 /* of the process that examines a store */
};

void salvage_explain(const struct folder *folder, const struct lmdb_problem *problem)
{
    if (!problem->damage)
        log_event(NODE_ERROR,
                  "cannot use the store in %s/" FOLDER_STORE ": %s. Check the disk and its free "
                  "space, then start the node again. Nothing that was acknowledged is affected.",
                  folder->path, problem->text);
    else if (!folder->standalone)
        log_event(NODE_ERROR, "the store in %s/" FOLDER_STORE " is damaged: %s", folder->path,
                  problem->text);
    else
        log_event(NODE_ERROR,
                  "the store in %s/" FOLDER_STORE " is damaged: %s. A standalone node has no other "
                  "copy, so nothing was discarded. Restore the data folder from a backup. Or copy "
                  "it, delete " FOLDER_STORE "/" LMDB_WITNESS_FILE " to accept the store as it is, "
                  "and move what can still be read to a new node.",
                  folder->path, problem->text);
}

static bool explained(const struct folder *folder, const struct lmdb_problem *problem)
{
    salvage_explain(folder, problem);
    return false;
}

static struct lmdb_store *open_store(const struct folder *folder, struct lmdb_problem *problem)
{
    char *path = folder_path(folder, FOLDER_STORE);
    struct lmdb_store *store = lmdb_store_open(path, problem);
    free(path);
    return store;
}

/* Walks the store in a child process, where a crash is an answer. */
static bool proves_damaged(const struct folder *folder)
{
    log_event(NODE_WARNING, "the node crashed while using its store, and is examining it");
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_DUMPABLE, 0);
        restart_forget();
        struct lmdb_problem problem;
        struct lmdb_store *store = open_store(folder, &problem);
        bool sound = store && scrub_structure(store, &problem);
        _exit(!sound && problem.damage ? EXIT_DAMAGED : EXIT_SUCCESS);
    }
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFSIGNALED(status) ? restart_is_crash(WTERMSIG(status))
                               : WEXITSTATUS(status) == EXIT_DAMAGED;
}

/* The damaged store is kept, as evidence and a last resort, if the refill has room beside it. */
static bool set_aside(const struct folder *folder)
{
    struct stat file = {0};
    struct statvfs system = {0};
    fstatat(folder->directory, DATA_FILE, &file, 0);
    if (!folder_delete(folder, FOLDER_DAMAGED_STORE) ||
        !folder_rename(folder, FOLDER_STORE, FOLDER_DAMAGED_STORE))
        return false;
    fstatvfs(folder->directory, &system);
    bool kept = system.f_bavail * system.f_frsize / 2 > (uint64_t)file.st_size;
    log_event(NODE_WARNING, "set the damaged store aside; the other nodes will fill a new one. %s",
              kept ? "The old one is " FOLDER_DAMAGED_STORE " in the data folder, and may be "
                     "deleted once the cluster is healthy."
                   : "The old one is deleted, to make room.");
    return kept || folder_delete(folder, FOLDER_DAMAGED_STORE);
}

/* An empty store under a standalone node's queues would have them all wait for ever. */
static bool may_be_new(const struct folder *folder)
{
    return !folder->standalone || !folder_has(folder, FOLDER_METADATA);
}

/* Each failure is logged, and `problem` says whether it is damage. */
static bool identify(const struct folder *folder, struct salvage *found,
                     struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!found->store || !lmdb_txn_begin(&txn, found->store, true, problem))
        return explained(folder, problem);
    uint32_t format = broker_stored_format(&txn.items);
    enum broker_identity identity = broker_identify(&txn.items, &found->store_id);
    found->is_new = identity == BROKER_EMPTY && may_be_new(folder);
    if (found->is_new) {
        found->store_id = system_random();
        broker_format(&txn.items, found->store_id);
    }
    if (!lmdb_txn_end(&txn, problem))
        return explained(folder, problem);
    problem->damage = false;
    if (found->is_new)
        return folder_sync(folder);
    if (identity == BROKER_KNOWN)
        return true;
    if (identity == BROKER_NEWER)
        return LOG_FAILURE("the store in %s/" FOLDER_STORE " has format %u, and this shardq knows "
                           "format %d. Run a newer shardq.",
                           folder->path, format, STORE_FORMAT);
    if (identity == BROKER_EMPTY)
        *problem = (struct lmdb_problem){true, "it is empty, though the node has run on it"};
    else
        *problem = (struct lmdb_problem){true, "its first record, with its id, cannot be read"};
    return explained(folder, problem);
}

static struct salvage open_and_identify(const struct folder *folder, struct lmdb_problem *problem)
{
    struct salvage found = {.store = open_store(folder, problem)};
    if (identify(folder, &found, problem))
        return found;
    lmdb_store_close(found.store);
    return (struct salvage){0};
}

static struct salvage open_standalone(const struct folder *folder, enum restart_cause cause)
{
    bool has_store = folder_has(folder, DATA_FILE);
    if (has_store ? folder->cluster_id && may_be_new(folder) : !may_be_new(folder)) {
        log_event(NODE_ERROR,
                  "%s/%s is missing, and with it this standalone node's %s. Restore the data "
                  "folder from a backup, or start on an empty one.",
                  folder->path, has_store ? FOLDER_METADATA : DATA_FILE,
                  has_store ? "list of queues" : "messages");
        return (struct salvage){0};
    }
    struct lmdb_problem problem = {true, "LMDB crashes on it"};
    bool damaged = cause == RESTART_DAMAGED || (cause == RESTART_SUSPECT && proves_damaged(folder));
    if (damaged)
        salvage_explain(folder, &problem);
    if (cause == RESTART_DAMAGED)
        return (struct salvage){0};
    if (cause == RESTART_NONE)
        restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
    else
        restart_on_crash(RESTART_DAMAGED, damaged ? RESTART_DAMAGED : RESTART_NONE);
    struct salvage found = open_and_identify(folder, &problem);
    found.damaged = damaged;
    return found;
}

static struct salvage open_replica(const struct folder *folder, enum restart_cause cause)
{
    struct lmdb_problem problem = {true, "LMDB crashes on it"};
    if (cause == RESTART_DAMAGED) {
        log_event(NODE_WARNING, "started over, because the store is damaged");
    } else if (cause == RESTART_SUSPECT && proves_damaged(folder)) {
        salvage_explain(folder, &problem);
    } else {
        if (cause == RESTART_NONE)
            restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
        else
            restart_on_crash(RESTART_DAMAGED, RESTART_NONE);
        struct salvage found = open_and_identify(folder, &problem);
        if (found.store || !problem.damage)
            return found;
    }
    /* A disk on which even a new store crashes must not have the node start over without end. */
    restart_on_crash(RESTART_NONE, RESTART_NONE);
    struct salvage found =
        set_aside(folder) ? open_and_identify(folder, &problem) : (struct salvage){0};
    restart_on_crash(RESTART_SUSPECT, RESTART_SUSPECT);
    return found;
}

struct salvage salvage_open(const struct folder *folder, enum restart_cause cause)
{
    return folder->standalone ? open_standalone(folder, cause) : open_replica(folder, cause);
}
