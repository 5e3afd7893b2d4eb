/* The folders that hold a node's copy of etcd, here with DIR for `metadata-copy`:
 *
 *     DIR          complete: it has every record that the node has ever acted on
 *     DIR.new      being filled, and renamed to DIR once it has all of etcd
 *     DIR.old.N    set aside, because it could not be read or written; it may lack later records
 *
 * Every version of `rebuild-etcd` takes DIR for complete, so a copy leaves that name before the
 * node acts on anything that it lacks. */
#pragma once

#include "metadata/copy/copy.h"

typedef VECTOR(char *) path_list;

void path_list_free(path_list *paths);

/* Merges DIR into the set. False if it is missing, unreadable or not of that cluster. */
bool copy_folders_load_complete(struct copied_record **set, const char *directory,
                                uint64_t cluster_id, struct metadata_error *error);
/* Merges every DIR.old.N that is readable and of that cluster, and adds their paths to `loaded`. */
void copy_folders_load_set_aside(struct copied_record **set, const char *directory,
                                 uint64_t cluster_id, path_list *loaded);

/* Renames DIR durably. It succeeds too if there is no DIR. */
bool copy_folders_set_aside(const char *directory, struct metadata_error *error);
/* Clears the way for DIR.new, and returns that path for the caller to free. */
char *copy_folders_begin_new(const char *directory);
bool copy_folders_promote_new(const char *directory, struct metadata_error *error);
void copy_folders_delete(const char *path);
