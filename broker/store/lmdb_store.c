/* Opens a store: it chooses the size of the map, and checks its files against the witness. */
#include "broker/store/lmdb_private.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define GIB (UINT64_C(1) << 30)
#define MIN_MAP_BYTES (64 * GIB)
#define MAX_MAP_BYTES (32768 * GIB)

/* The metadata's LMDB is mapped after the store, and has to fit in the address space left. */
static const struct lmdb_map_share map_share = {.parts = 2, .spare_bytes = 256 << 20};

/* Without a lock and without writing, LMDB leaves the folder as it is. */
static bool lmdb_refuses_headers(const char *directory)
{
    MDB_env *env;
    if (mdb_env_create(&env))
        return false;
    mdb_env_set_mapsize(env, 1); /* which it raises to the file's size */
    int error = mdb_env_open(env, directory, MDB_RDONLY | MDB_NOLOCK, 0);
    mdb_env_close(env);
    return error == MDB_INVALID || error == MDB_VERSION_MISMATCH;
}

bool lmdb_store_check_format(const char *directory, struct lmdb_problem *problem)
{
    struct lmdb_file file = lmdb_file_inspect(directory);
    if (!file.format || !lmdb_refuses_headers(directory))
        return true;
    *problem = (struct lmdb_problem){.names_remedy = true};
    int major, minor;
    mdb_version(&major, &minor, NULL);
    lmdb_file_explain_format(&file, major, minor, problem->text, sizeof(problem->text));
    return false;
}

/* Resizing a map stops every reader, so it is made larger than the file can become. Where the
 * address space is too small for that, the store holds less. */
static bool choose_map_bytes(struct lmdb_store *store, int folder, const struct lmdb_file *file,
                             struct lmdb_problem *problem)
{
    struct statvfs system = {0};
    fstatvfs(folder, &system);
    uint64_t wanted = 2 * GIB * (system.f_blocks * system.f_frsize / GIB);
    wanted = MIN(MAX(wanted, MIN_MAP_BYTES), MAX_MAP_BYTES);
    store->map_bytes = lmdb_file_map_bytes(file, wanted, map_share);
    store->map_is_limited = store->map_bytes < wanted;
    if (store->map_bytes)
        return true;
    *problem = (struct lmdb_problem){.names_remedy = true};
    lmdb_file_explain_address_space(file, map_share, problem->text, sizeof(problem->text));
    return false;
}

bool lmdb_store_map_is_limited(const struct lmdb_store *store)
{
    return store->map_is_limited;
}

static int open_database(struct lmdb_store *store)
{
    MDB_txn *txn;
    int error = mdb_txn_begin(store->env, NULL, MDB_RDONLY, &txn);
    if (error)
        return error;
    error = mdb_dbi_open(txn, NULL, 0, &store->database);
    mdb_txn_abort(txn); /* the unnamed database's handle outlives it */
    return error;
}

/* LMDB does not say where it has mapped the file, but the kernel does. */
static void *find_map(const struct lmdb_store *store)
{
    struct stat file;
    FILE *maps = fstat(store->data_file, &file) ? NULL : fopen("/proc/self/maps", "re");
    if (!maps)
        return NULL;
    void *found = NULL;
    char line[512];
    while (!found && fgets(line, sizeof(line), maps)) {
        void *start;
        void *end;
        char inode[24];
        if (sscanf(line, "%p-%p r--s %*s %*s %23s", &start, &end, inode) == 3 &&
            strtoull(inode, NULL, 10) == file.st_ino &&
            (uintptr_t)end - (uintptr_t)start == store->map_bytes)
            found = start;
    }
    fclose(maps);
    return found;
}

static bool open_environment(struct lmdb_store *store, const char *directory,
                             struct lmdb_problem *problem)
{
    int error = mdb_env_create(&store->env);
    if (!error)
        error = mdb_env_set_mapsize(store->env, store->map_bytes);
    if (!error)
        error = mdb_env_open(store->env, directory, MDB_NOTLS, 0600);
    /* A crash may have left the last commit in the kernel's cache alone. */
    if (!error)
        error = mdb_env_sync(store->env, true);
    if (!error)
        error = open_database(store);
    if (error)
        return lmdb_problem_error(problem, "opening " LMDB_DATA_FILE, error);

    MDB_stat tree;
    mdb_env_stat(store->env, &tree);
    store->page_bytes = tree.ms_psize;
    mdb_env_get_fd(store->env, &store->data_file);
    fcntl(store->data_file, F_SETFD, FD_CLOEXEC);
    store->map = find_map(store);
    store->file_bytes = lmdb_witness_take(store->data_file, 0, store->page_bytes).file_bytes;
    return true;
}

static enum wal_finding load_wal(struct lmdb_store *store)
{
    MDB_envinfo info;
    mdb_env_info(store->env, &info);
    wal_restart(&store->wal, info.me_last_txnid);
    struct overlay overlay = {0};
    enum wal_finding finding = wal_load(&store->wal, store->folder, &overlay);
    lmdb_store_publish(store, &overlay);
    overlay_free(&overlay);
    return finding;
}

static bool load_whole_wal(struct lmdb_store *store, struct lmdb_witness then,
                           struct lmdb_problem *problem)
{
    enum wal_finding finding = load_wal(store);
    if (finding == WAL_UNREADABLE)
        return lmdb_problem_error(problem, "reading " WAL_FILE, errno);
    if (finding == WAL_AHEAD)
        return lmdb_problem_damage(problem,
                                   LMDB_DATA_FILE " has gone back to commit %" PRIu64
                                                  ", and the write-ahead file follows a later one",
                                   store->wal.base);
    if (finding == WAL_HOLED ||
        (then.commit == store->wal.base && then.wal_commits > store->wal.commits))
        return lmdb_problem_damage(
            problem,
            "its write-ahead file, " WAL_FILE
            ", is missing or damaged, and may have lost acknowledged commits (%" PRIu32
            " can be read)",
            store->wal.commits);
    return true;
}

static bool open_against_witness(struct lmdb_store *store, const char *directory, int data_file,
                                 const struct lmdb_file *file, struct lmdb_problem *problem)
{
    struct lmdb_witness then = {0};
    if (!lmdb_witness_read(&then, store->witness_file))
        return open_environment(store, directory, problem) && load_whole_wal(store, then, problem);

    struct lmdb_witness now = lmdb_witness_take(data_file, then.commit, then.page_bytes);
    if (now.file_bytes < then.file_bytes)
        return lmdb_problem_damage(
            problem, LMDB_DATA_FILE " was cut short, from %" PRIu64 " bytes to %" PRIu64,
            then.file_bytes, now.file_bytes);

    bool opened = open_environment(store, directory, problem);
    /* A sound store may fail to open too, and only its headers can then say how far it has come. */
    MDB_envinfo info = {.me_last_txnid = file->commit};
    if (opened)
        mdb_env_info(store->env, &info);
    if (opened && info.me_last_txnid < then.commit)
        return lmdb_problem_damage(
            problem, LMDB_DATA_FILE " has gone back from commit %" PRIu64 " to commit %zu",
            then.commit, info.me_last_txnid);
    /* Only the commit after next writes the same header page again. */
    if (now.header_hash != then.header_hash && info.me_last_txnid < then.commit + 2)
        return lmdb_problem_damage(problem, "the header of " LMDB_DATA_FILE " has changed");
    return opened && load_whole_wal(store, then, problem);
}

/* A store without a witness is taken as it is, with as much of its write-ahead file as is whole. A
 * damaged one is kept under another name, since its later commits may be worth salvaging. */
static bool start_witness(struct lmdb_store *store, int folder, struct lmdb_problem *problem)
{
    enum wal_finding finding = load_wal(store);
    if (finding == WAL_UNREADABLE)
        return lmdb_problem_error(problem, "reading " WAL_FILE, errno);
    store->was_unwitnessed = store->wal.base > 0;
    if (!lmdb_store_restamp(store, problem))
        return false;
    int failed = finding == WAL_SOUND ? unlinkat(folder, WAL_FILE, 0)
                                      : renameat(folder, WAL_FILE, folder, WAL_FILE ".damaged");
    if (failed ? errno != ENOENT : fsync(folder))
        return lmdb_problem_error(problem, "taking " WAL_FILE " out of use", errno);
    store->witness_file = openat(folder, LMDB_WITNESS_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->witness_file < 0 || lmdb_store_committed(store) || fsync(store->witness_file))
        return lmdb_problem_error(problem, "making the witness", errno);
    return true;
}

bool lmdb_store_was_unwitnessed(const struct lmdb_store *store)
{
    return store->was_unwitnessed;
}

static bool open_files(struct lmdb_store *store, const char *directory, int folder,
                       struct lmdb_problem *problem)
{
    struct lmdb_file file = lmdb_file_inspect(directory);
    if (!lmdb_store_check_format(directory, problem) ||
        !choose_map_bytes(store, folder, &file, problem))
        return false;
    /* LMDB would map that much, and its failure would pass for a lack of memory. */
    if (file.claimed_bytes >= store->map_bytes)
        return lmdb_problem_damage(problem, "the header of " LMDB_DATA_FILE " overstates its size");

    int data_file = openat(folder, LMDB_DATA_FILE, O_RDONLY | O_CLOEXEC);
    if (data_file < 0 && errno == ENOENT)
        unlinkat(folder, LMDB_WITNESS_FILE, 0);
    store->witness_file = openat(folder, LMDB_WITNESS_FILE, O_RDWR | O_CLOEXEC);

    bool opened;
    if (store->witness_file < 0 && errno == ENOENT) {
        if (lmdb_file_is_unused(&file))
            unlinkat(folder, LMDB_DATA_FILE, 0);
        opened =
            open_environment(store, directory, problem) && start_witness(store, folder, problem);
    } else if (store->witness_file < 0 || data_file < 0) {
        opened = lmdb_problem_error(problem, "opening its files", errno);
    } else {
        opened = open_against_witness(store, directory, data_file, &file, problem);
    }
    if (data_file >= 0)
        close(data_file);
    return opened && (!fsync(folder) || lmdb_problem_error(problem, "syncing its folder", errno));
}

/* Beginning a transaction checks the stamp (see lmdb_txn.c). The witness is brought up to date
 * only after that, so a store that fails the check fails it again at the next start. */
static bool admit(struct lmdb_store *store, struct lmdb_problem *problem)
{
    struct lmdb_txn txn;
    if (!lmdb_txn_begin(&txn, store, false, problem) || !lmdb_txn_end(&txn, problem))
        return false;
    int error = lmdb_store_committed(store);
    if (error)
        return lmdb_problem_error(problem, "writing the witness", error);
    return true;
}

struct lmdb_store *lmdb_store_open(const char *directory, struct lmdb_problem *problem)
{
    int folder = mkdir(directory, 0700) && errno != EEXIST
                     ? -1
                     : open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        lmdb_problem_error(problem, "opening its folder", errno);
        return NULL;
    }
    struct lmdb_store *store = NEW(struct lmdb_store);
    store->folder = folder;
    store->witness_file = store->wal.file = -1;
    pthread_mutex_init(&store->overlay_lock, NULL);
    lmdb_activity_set(LMDB_READING);
    bool opened = open_files(store, directory, folder, problem) && admit(store, problem);
    lmdb_activity_set(LMDB_IDLE);
    if (opened)
        return store;
    lmdb_store_close(store);
    return NULL;
}

void lmdb_store_close(struct lmdb_store *store)
{
    if (!store)
        return;
    mdb_env_close(store->env);
    if (store->witness_file >= 0)
        close(store->witness_file);
    wal_close(&store->wal);
    overlay_free(&store->overlay);
    close(store->folder);
    free(store);
}

/* LMDB would make the file readable by everyone. Gives its error or an errno, or 0. */
static int copy_data_file(struct lmdb_store *store, const char *directory)
{
    char *path;
    memory_must(asprintf(&path, "%s/" LMDB_DATA_FILE, directory) < 0 ? NULL : path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = file < 0 ? errno : mdb_env_copyfd2(store->env, file, MDB_CP_COMPACT);
    free(path);
    return file >= 0 && close(file) && !error ? errno : error;
}

struct lmdb_store *lmdb_store_copy(struct lmdb_store *store, const char *directory,
                                   struct lmdb_problem *problem)
{
    if (!lmdb_store_fold(store, problem))
        return NULL;
    /* On a full file system, what lies past the file's end may be all the room there is. */
    int error = ftruncate(store->data_file, (off_t)store->file_bytes) || mkdir(directory, 0700)
                    ? errno
                    : copy_data_file(store, directory);
    if (!error)
        return lmdb_store_open(directory, problem); /* which stamps, syncs and witnesses it */
    lmdb_problem_error(problem, "copying " LMDB_DATA_FILE, error);
    return NULL;
}
