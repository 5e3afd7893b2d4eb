#include "server/disk/compaction.h"

#include "server/disk/folder.h"
#include "server/disk/opening.h"
#include "server/disk/scrubber.h"
#include "server/log.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* This is checked first, because opening a missing data folder or store would create it. */
static bool holds_a_store(const char *data)
{
    char *path =
        folder_path(&(struct folder){.path = (char *)data}, FOLDER_STORE "/" LMDB_DATA_FILE);
    bool found =
        access(path, F_OK) == 0 ||
        LOG_FAILURE("cannot find %s: %m. Name a node's data folder with --data DIR.", path);
    free(path);
    return found;
}

static const char *remedy(const struct lmdb_problem *problem)
{
    if (problem->names_remedy)
        return "";
    return problem->damage
               ? " It is left as it was. Start the node, which mends the damage or says what to do."
               : " It is left as it was. Check the disk, and who owns the folder.";
}

/* Opening checks the store against its witness file. That must happen before the copy is made: the
 * copy gets a new witness, which would hide that the store had lost commits. */
static struct lmdb_store *open_sound(const struct folder *folder)
{
    struct lmdb_problem problem;
    char *path = folder_path(folder, FOLDER_STORE);
    struct lmdb_store *store = lmdb_store_open(path, &problem);
    if (store)
        opening_warn_if_unwitnessed(folder, store);
    if (!store || !scrub_structure(store, &problem)) {
        log_event(NODE_ERROR, "cannot compact %s: %s.%s", path, problem.text, remedy(&problem));
        lmdb_store_close(store);
        store = NULL;
    }
    free(path);
    return store;
}

static bool copy(const struct folder *folder, struct lmdb_store *store, struct compaction *result)
{
    struct lmdb_usage usage = lmdb_store_usage(store);
    struct lmdb_problem problem;
    char *path = folder_path(folder, FOLDER_COMPACTING);
    struct lmdb_store *copied = lmdb_store_copy(store, path, &problem);
    free(path);
    bool sound = copied && scrub_structure(copied, &problem);
    if (sound)
        *result = (struct compaction){usage.file_bytes, lmdb_store_usage(copied).file_bytes};
    lmdb_store_close(copied);
    if (!sound && problem.names_remedy)
        return LOG_FAILURE("cannot compact %s/" FOLDER_STORE " into a copy: %s.", folder->path,
                           problem.text);
    return sound ||
           LOG_FAILURE("cannot compact %s/" FOLDER_STORE ": %s. It is left as it was. The copy "
                       "needs %" PRIu64
                       " MiB free beside it: make room, or consume messages first.",
                       folder->path, problem.text, (usage.used_bytes >> 20) + 1);
}

static bool exchange(const struct folder *folder)
{
    if (!folder_sync(folder))
        return false;
    if (renameat2(folder->directory, FOLDER_COMPACTING, folder->directory, FOLDER_STORE,
                  RENAME_EXCHANGE))
        return LOG_FAILURE("cannot exchange %s/" FOLDER_STORE " for its copy: %m. It is left as it "
                           "was. Move the data folder to ext4, XFS or Btrfs.",
                           folder->path);
    return folder_sync(folder);
}

static bool compact(const struct folder *folder, struct compaction *result)
{
    struct lmdb_store *store = open_sound(folder);
    bool copied = store && copy(folder, store, result);
    lmdb_store_close(store);
    bool exchanged = copied && exchange(folder);
    /* If the exchange failed, it may still have happened without being durable. Either folder may
     * then turn out to be the store, so neither is deleted. */
    return (exchanged || !copied) && folder_delete(folder, FOLDER_COMPACTING) && exchanged;
}

/* A node that runs as another user could not open files that this process made. */
static bool is_own(const struct folder *folder)
{
    struct stat store;
    return fstatat(folder->directory, FOLDER_STORE, &store, 0) || store.st_uid == geteuid() ||
           LOG_FAILURE("%s belongs to another user. Run this as that user: sudo -u '#%u' shardq "
                       "compact ...",
                       folder->path, store.st_uid);
}

bool compaction_run(const char *data, struct compaction *result)
{
    signal(SIGXFSZ, SIG_IGN);
    struct folder folder = {0};
    bool done = holds_a_store(data) && folder_open(&folder, data) && is_own(&folder) &&
                compact(&folder, result);
    folder_close(&folder);
    return done;
}
