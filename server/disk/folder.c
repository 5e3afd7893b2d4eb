#include "server/disk/folder.h"

#include "base/memory.h"
#include "server/log.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <ini.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE "lock"
#define IDENTITY_FILE "identity"
#define NEW_IDENTITY_FILE "identity.new"
#define CLEAN_FILE "clean"

enum {
    FOLDER_FORMAT_FIRST = 1,
    FOLDER_FORMAT_OF_WAL = 2,
    FOLDER_FORMAT = 2, /* the newest */
};

static bool failed(const struct folder *folder, const char *action, const char *name)
{
    return LOG_FAILURE("cannot %s %s/%s: %m. Check the disk, and who owns the folder.", action,
                       folder->path, name);
}

char *folder_path(const struct folder *folder, const char *name)
{
    char *path;
    return memory_must(asprintf(&path, "%s/%s", folder->path, name) < 0 ? NULL : path);
}

bool folder_has(const struct folder *folder, const char *name)
{
    return faccessat(folder->directory, name, F_OK, 0) == 0 || errno != ENOENT;
}

bool folder_sync(const struct folder *folder)
{
    return fsync(folder->directory) == 0 || failed(folder, "sync", "");
}

bool folder_rename(const struct folder *folder, const char *from, const char *to)
{
    if (renameat(folder->directory, from, folder->directory, to))
        return failed(folder, "rename", from);
    return folder_sync(folder);
}

static int delete_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

bool folder_delete(const struct folder *folder, const char *name)
{
    char *path = folder_path(folder, name);
    bool deleted = nftw(path, delete_entry, 4, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
                   failed(folder, "delete", name);
    free(path);
    return deleted && folder_sync(folder);
}

static bool write_file(const struct folder *folder, const char *name, const char *text)
{
    int file = openat(folder->directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written = (file >= 0 && dprintf(file, "%s", text) >= 0 && fsync(file) == 0) ||
                   failed(folder, "write", name);
    if (file >= 0)
        close(file);
    return written;
}

/* As mkdir -p. */
static bool make_directories(const char *path)
{
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return true;
    char *copy = memory_must(strdup(path));
    const char *parent = dirname(copy);
    bool made = strcmp(parent, path) != 0 && make_directories(parent) &&
                (mkdir(path, 0700) == 0 || errno == EEXIST);
    free(copy);
    return made;
}

/* A power cut must not lose a new data folder's name, or the name of a folder above it, and with
 * that all that was committed inside. Any ancestor that this user may write to can have been made
 * by this start, or by an earlier one that crashed, so each of those is synced. */
static bool sync_ancestors(const struct folder *folder)
{
    char *copy = memory_must(strdup(folder->path));
    bool synced = true;
    for (char *path = copy; synced && strcmp(path, "/") != 0;) {
        path = dirname(path);
        int directory = access(path, W_OK) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
            break;
        synced = fsync(directory) == 0 || errno == EINVAL || failed(folder, "sync", "..");
        close(directory);
    }
    free(copy);
    return synced;
}

static bool take_lock(struct folder *folder)
{
    folder->lock = openat(folder->directory, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (folder->lock < 0)
        return failed(folder, "write", LOCK_FILE);
    if (flock(folder->lock, LOCK_EX | LOCK_NB) == 0) {
        if (ftruncate(folder->lock, 0) == 0)
            dprintf(folder->lock, "%d\n", getpid());
        return true;
    }
    if (errno != EWOULDBLOCK)
        return failed(folder, "lock", LOCK_FILE);
    char holder[16] = "";
    if (read(folder->lock, holder, sizeof(holder) - 1) <= 0)
        holder[0] = '?';
    return LOG_FAILURE("the data folder %s is in use by another shardq server (process %.*s). Stop "
                       "that one, or give this one a folder of its own with --data DIR.",
                       folder->path, (int)strcspn(holder, "\n"), holder);
}

struct identity_reading {
    struct folder *folder;
    unsigned long format;
    bool has_mode;
    bool has_cluster;
};

static int read_setting(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct identity_reading *reading = context;
    struct folder *folder = reading->folder;
    char *end;
    if (strcasecmp(name, "format") == 0) {
        reading->format = strtoul(value, NULL, 10);
    } else if (strcasecmp(name, "node") == 0 && name_valid((const uint8_t *)value, strlen(value))) {
        snprintf(folder->node_id, sizeof(folder->node_id), "%s", value);
    } else if (strcasecmp(name, "mode") == 0) {
        folder->standalone = strcasecmp(value, "standalone") == 0;
        reading->has_mode = folder->standalone || strcasecmp(value, "cluster") == 0;
    } else if (strcasecmp(name, "cluster") == 0) {
        folder->cluster_id = strtoull(value, &end, 16);
        reading->has_cluster = *value && !*end;
    }
    return 1;
}

static bool read_identity(struct folder *folder)
{
    if (!folder_has(folder, IDENTITY_FILE) && !folder_has(folder, FOLDER_STORE))
        return true;
    struct identity_reading reading = {.folder = folder};
    char *path = folder_path(folder, IDENTITY_FILE);
    int result = ini_parse(path, read_setting, &reading);
    int error = errno;
    free(path);
    if (reading.format > FOLDER_FORMAT)
        return LOG_FAILURE("the data folder %s has format %lu, and this shardq knows format %d. "
                           "Run a newer shardq.",
                           folder->path, reading.format, FOLDER_FORMAT);
    if (result || !reading.format || !folder->node_id[0] || !reading.has_mode ||
        !reading.has_cluster)
        return LOG_FAILURE("cannot tell whose data is in %s: its file '" IDENTITY_FILE
                           "' cannot be read (%s). Restore that file, or start on an empty folder; "
                           "a cluster's node is then refilled by its peers.",
                           folder->path, result < 0 ? strerror(error) : "it is damaged");
    folder->may_have_wal = reading.format >= FOLDER_FORMAT_OF_WAL;
    return true;
}

static bool write_identity(const struct folder *folder)
{
    char text[256];
    snprintf(text, sizeof(text), "format = %d\nnode = %s\nmode = %s\ncluster = %016" PRIx64 "\n",
             folder->may_have_wal ? FOLDER_FORMAT_OF_WAL : FOLDER_FORMAT_FIRST, folder->node_id,
             folder->standalone ? "standalone" : "cluster", folder->cluster_id);
    return write_file(folder, NEW_IDENTITY_FILE, text) &&
           folder_rename(folder, NEW_IDENTITY_FILE, IDENTITY_FILE);
}

bool folder_open(struct folder *folder, const char *path)
{
    *folder = (struct folder){.directory = -1, .lock = -1};
    if (make_directories(path))
        folder->path = realpath(path, NULL);
    if (folder->path)
        folder->directory = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!folder->path || folder->directory < 0)
        return LOG_FAILURE(
            "cannot use '%s' as the data folder: %m. Choose another with --data DIR.", path);
    if (!take_lock(folder) || !read_identity(folder) ||
        (!folder->node_id[0] && !sync_ancestors(folder)))
        return false;
    /* Wherever a compaction was cut short, the folder named `store` is a whole store, so the other
     * can go. The sync is for a crash that came between a change to the folder and its own sync. */
    bool spare = folder_has(folder, FOLDER_COMPACTING) && folder_has(folder, FOLDER_STORE);
    return spare ? folder_delete(folder, FOLDER_COMPACTING) : folder_sync(folder);
}

void folder_close(struct folder *folder)
{
    if (!folder->path)
        return;
    close(folder->lock);
    close(folder->directory);
    free(folder->path);
    folder->path = NULL;
}

bool folder_claim(struct folder *folder, const char *node_id, const char *default_id,
                  bool standalone)
{
    /* A node that never reached its cluster has left nothing here, and may start afresh. */
    if (!folder->standalone && !folder->cluster_id) {
        snprintf(folder->node_id, sizeof(folder->node_id), "%s", node_id ? node_id : default_id);
        folder->standalone = standalone;
        return write_identity(folder);
    }
    if (folder->standalone && !standalone)
        return LOG_FAILURE("the data folder %s is a standalone node's, and cannot join a cluster. "
                           "Leave out --etcd, or choose an empty folder with --data DIR.",
                           folder->path);
    if (!folder->standalone && standalone)
        return LOG_FAILURE("the data folder %s is a cluster node's. Name the cluster's etcd with "
                           "--etcd URL, or choose an empty folder with --data DIR.",
                           folder->path);
    if (node_id && strcmp(node_id, folder->node_id) != 0)
        return LOG_FAILURE("the data folder %s belongs to the node '%s', and not to '%s'. Leave "
                           "out --node-id, or choose an empty folder with --data DIR.",
                           folder->path, folder->node_id, node_id);
    return true;
}

bool folder_bind(struct folder *folder, uint64_t cluster_id)
{
    if (folder->cluster_id == cluster_id)
        return true;
    folder->cluster_id = cluster_id;
    return write_identity(folder);
}

bool folder_allow_wal(struct folder *folder)
{
    if (folder->may_have_wal)
        return true;
    folder->may_have_wal = true;
    return write_identity(folder);
}

bool folder_take_clean_mark(const struct folder *folder, bool *was_there)
{
    *was_there = folder_has(folder, CLEAN_FILE);
    return !*was_there || folder_delete(folder, CLEAN_FILE);
}

bool folder_put_clean_mark(const struct folder *folder)
{
    return folder_put_mark(folder, ".", CLEAN_FILE);
}

bool folder_put_mark(const struct folder *folder, const char *subfolder, const char *name)
{
    struct folder inner = *folder;
    inner.directory = openat(folder->directory, subfolder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (inner.directory < 0)
        return failed(folder, "open", subfolder);
    bool marked = write_file(&inner, name, "") && folder_sync(&inner);
    close(inner.directory);
    return marked;
}
