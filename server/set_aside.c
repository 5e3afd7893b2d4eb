#include "server/set_aside.h"

#include "server/log.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

bool set_aside_store(const struct folder *folder, const char *adjective)
{
    char name[64] = FOLDER_DAMAGED_STORE;
    for (unsigned number = 2; folder_has(folder, name); number++) {
        if (number > UINT16_MAX)
            return LOG_FAILURE("cannot find a free name in %s to set the store aside. Check the "
                               "disk, and who owns the folder.",
                               folder->path);
        snprintf(name, sizeof(name), FOLDER_DAMAGED_STORE ".%u", number);
    }
    if (!folder_rename(folder, FOLDER_STORE, name))
        return false;
    log_event(NODE_WARNING,
              "set the %s store aside as %s/%s; the other nodes will fill a new one. The old one "
              "is kept until the cluster is whole without it.",
              adjective, folder->path, name);
    return true;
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

bool set_aside_delete_all(const struct folder *folder)
{
    struct dirent **entries = NULL;
    int count = scandirat(folder->directory, ".", &entries, is_set_aside, NULL);
    bool deleted = count >= 0 || LOG_FAILURE("cannot list %s: %m. Check the disk.", folder->path);
    for (int i = 0; i < count; i++) {
        if (folder_delete(folder, entries[i]->d_name))
            log_event(NODE_INFO, "deleted %s/%s, which the cluster no longer needs", folder->path,
                      entries[i]->d_name);
        else
            deleted = false;
        free(entries[i]);
    }
    free(entries);
    return deleted;
}
