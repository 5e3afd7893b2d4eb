#include "metadata/copy/folders.h"

#include "metadata/copy/loss_mark.h"
#include "proto/metadata_keys.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#define NEW_SUFFIX ".new"
#define SET_ASIDE_SUFFIX ".old."

enum {
    MAX_SET_ASIDE = 100
};

void path_list_free(path_list *paths)
{
    VECTOR_EACH (path, paths)
        free(*path);
    VECTOR_FREE(paths);
}

static char *new_path(const char *directory)
{
    char *path;
    return memory_must(asprintf(&path, "%s" NEW_SUFFIX, directory) < 0 ? NULL : path);
}

static char *set_aside_path(const char *directory, int number)
{
    char *path;
    return memory_must(asprintf(&path, "%s" SET_ASIDE_SUFFIX "%d", directory, number) < 0 ? NULL
                                                                                          : path);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

bool copy_folders_load_complete(struct copied_record **set, const char *directory,
                                uint64_t cluster_id, struct metadata_error *error)
{
    if (is_missing(directory))
        return metadata_fail(error, "there is no %s", directory);
    struct copied_record *loaded = NULL;
    bool usable = copy_load(&loaded, directory, error);
    const struct copied_record *cluster = copy_find(loaded, KEY_OF_CLUSTER.text);
    if (usable && (!cluster || lineage_decode(buffer_slice(&cluster->value), 0).id != cluster_id))
        usable =
            metadata_fail(error, "%s does not hold the record of this node's cluster", directory);
    if (usable)
        copy_merge(set, &loaded);
    copy_free(&loaded);
    return usable;
}

void copy_folders_load_set_aside(struct copied_record **set, const char *directory,
                                 uint64_t cluster_id, path_list *loaded)
{
    for (int number = 1; number <= MAX_SET_ASIDE; number++) {
        char *path = set_aside_path(directory, number);
        struct metadata_error ignored;
        if (copy_folders_load_complete(set, path, cluster_id, &ignored))
            VECTOR_PUSH(loaded, path);
        else
            free(path);
    }
}

static bool sync_parent(const char *path, struct metadata_error *error)
{
    char *copy = memory_must(strdup(path));
    int parent = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (parent >= 0 && fsync(parent) == 0) ||
                  metadata_fail(error, "cannot sync the folder of %s: %s", path, strerror(errno));
    if (parent >= 0)
        close(parent);
    free(copy);
    return synced;
}

static bool rename_durably(const char *from, const char *to, struct metadata_error *error)
{
    if (rename(from, to))
        return metadata_fail(error, "cannot rename %s: %s", from, strerror(errno));
    return sync_parent(to, error);
}

bool copy_folders_set_aside(const char *directory, struct metadata_error *error)
{
    /* An earlier attempt may have renamed it, and then failed to sync. */
    if (is_missing(directory))
        return sync_parent(directory, error);
    for (int number = 1; number <= MAX_SET_ASIDE; number++) {
        char *path = set_aside_path(directory, number);
        bool vacant = is_missing(path);
        bool renamed = vacant && rename_durably(directory, path, error);
        free(path);
        if (vacant)
            return renamed;
    }
    return metadata_fail(error, "cannot set %s aside: delete some of %s" SET_ASIDE_SUFFIX "*",
                         directory, directory);
}

char *copy_folders_begin_new(const char *directory)
{
    char *path = new_path(directory);
    copy_folders_delete(path);
    return path;
}

bool copy_folders_promote_new(const char *directory, struct metadata_error *error)
{
    char *path = new_path(directory);
    bool promoted = rename_durably(path, directory, error);
    free(path);
    return promoted;
}

/* A copy has no folders within it. What cannot be deleted only takes room. */
void copy_folders_delete(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        (void)unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    (void)rmdir(path);
}
