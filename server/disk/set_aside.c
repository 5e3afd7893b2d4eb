#include "server/disk/set_aside.h"

#include "server/log.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define KEEP_MARK "keep"

bool set_aside_store(const struct folder *folder, const char *store, const char *adjective)
{
    char name[64] = FOLDER_DAMAGED_STORE;
    for (unsigned number = 2; folder_has(folder, name); number++) {
        if (number > UINT16_MAX)
            return LOG_FAILURE("cannot find a free name in %s to set the store aside. Check the "
                               "disk, and who owns the folder.",
                               folder->path);
        snprintf(name, sizeof(name), FOLDER_DAMAGED_STORE ".%u", number);
    }
    if (!folder_rename(folder, store, name))
        return false;
    log_event(NODE_WARNING,
              "set the %s store aside as %s/%s; the other nodes will fill a new one. The old one "
              "is kept until the cluster is whole without it.",
              adjective, folder->path, name);
    return true;
}

bool set_aside_compaction(const struct folder *folder)
{
    return !folder_has(folder, FOLDER_COMPACTING) ||
           set_aside_store(folder, FOLDER_COMPACTING, "half-compacted");
}

/* A copy that an operator has made, such as store.damaged.bak, is not the node's to delete. */
static int is_set_aside(const struct dirent *entry)
{
    return fnmatch(FOLDER_DAMAGED_STORE "?(.+([0-9]))", entry->d_name, FNM_EXTMATCH) == 0;
}

uint32_t set_aside_count(const struct folder *folder)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder->directory, ".", &entries, is_set_aside, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count < 0 ? 0 : (uint32_t)count;
}

static bool release(const struct folder *folder, const char *store, bool keep)
{
    char mark[NAME_MAX + sizeof("/" KEEP_MARK)];
    snprintf(mark, sizeof(mark), "%s/" KEEP_MARK, store);
    if (folder_has(folder, mark))
        return true;
    if (keep) {
        log_event(NODE_WARNING,
                  "keeping %s/%s until you delete it: it may hold messages whose loss was accepted",
                  folder->path, store);
        return folder_put_mark(folder, store, KEEP_MARK);
    }
    if (!folder_delete(folder, store))
        return false;
    log_event(NODE_INFO, "deleted %s/%s, which the cluster no longer needs", folder->path, store);
    return true;
}

bool set_aside_release_all(const struct folder *folder, bool keep)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder->directory, ".", &entries, is_set_aside, NULL);
    bool released = count >= 0 || LOG_FAILURE("cannot list %s: %m. Check the disk.", folder->path);
    for (int i = 0; i < count; i++) {
        released &= release(folder, entries[i]->d_name, keep);
        free(entries[i]);
    }
    free(entries);
    return released;
}
