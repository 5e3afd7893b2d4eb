/* The data folder. A lock admits one server at a time, and the identity file ties the folder to one
 * node and one cluster for life. docs/storage.md lists its files.
 *
 * A function that returns false has logged the cause and the remedy. */
#pragma once

#include "proto/limits.h"

#define FOLDER_STORE "store"
#define FOLDER_DAMAGED_STORE "store.damaged"
#define FOLDER_COMPACTING "store.compacting"
#define FOLDER_METADATA "metadata"
#define FOLDER_METADATA_COPY "metadata-copy"

struct folder {
    char *path; /* absolute; NULL while the folder is not open */
    int directory;
    int lock;

    /* The identity. `node_id` is empty until the folder has been claimed once. */
    char node_id[LIMIT_NAME_BYTES + 1];
    bool standalone;
    uint64_t cluster_id; /* 0 until it has joined one */
    bool may_have_wal;
};

/* Makes the folder if it is missing, locks it, and reads its identity. Close it either way. */
bool folder_open(struct folder *folder, const char *path);
void folder_close(struct folder *folder);

/* Takes the folder for this node, unless it is another's. Without a `node_id`, the folder's stays,
 * and a new folder gets `default_id`. */
bool folder_claim(struct folder *folder, const char *node_id, const char *default_id,
                  bool standalone);
/* Records, durably, which cluster the node has joined. */
bool folder_bind(struct folder *folder, uint64_t cluster_id);
/* Raises the folder's format, durably. A shardq that would open the store without its write-ahead
 * file, and so lose what that holds, then refuses the folder. */
bool folder_allow_wal(struct folder *folder);

/* The clean mark exists only between a clean stop and the next start. A start that does not find it
 * verifies the store. */
bool folder_take_clean_mark(const struct folder *folder, bool *was_there);
bool folder_put_clean_mark(const struct folder *folder);

/* Names are relative to the folder. Free the path. */
char *folder_path(const struct folder *folder, const char *name);
bool folder_has(const struct folder *folder, const char *name);
bool folder_rename(const struct folder *folder, const char *from, const char *to);
/* Deletes a file, or a subfolder with all that it holds. It succeeds if there is none. */
bool folder_delete(const struct folder *folder, const char *name);
/* Makes an empty file in a subfolder, durably. */
bool folder_put_mark(const struct folder *folder, const char *subfolder, const char *name);
/* Makes the folder's own entries durable. */
bool folder_sync(const struct folder *folder);
