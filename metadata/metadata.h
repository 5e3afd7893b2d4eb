/* The metadata store: carries out proto/metadata_request.h on etcd or on a local LMDB.
 *
 * A store belongs to the thread that runs its event base, and never makes that thread wait. It
 * calls its listener only from the event loop, never from within a metadata_* function. */
#pragma once

#include "proto/metadata_request.h"

struct event_base;
struct metadata;

/* What a callback is given is only borrowed. It may submit, but must not close the store. */
struct metadata_listener {
    void *context;
    void (*done)(void *context, const struct metadata_result *result);
    /* Says that someone has put a key. This is only a hint, which may be lost, late or repeated.
     * metadata_open_etcd() and metadata_open_local() accept NULL for it. */
    void (*changed)(void *context, const struct metadata_item *item);
};

/* Text is copied. All but the first two may be NULL. */
struct metadata_etcd_config {
    const char *endpoints; /* URL[,URL...]; a bare HOST:PORT means http */
    const char *cluster;   /* letters, digits, '.', '_' and '-'; keys go under /shardq/CLUSTER/ */
    const char *ca_file;   /* for https; the system's authorities without it */
    const char *cert_file;
    const char *key_file;
    const char *user; /* where etcd has authentication on */
    const char *password;
};

/* Why a store could not be opened, and the remedy. */
struct metadata_error {
    char text[512];
};

/* Returns NULL only for bad settings: it does not wait for etcd, which may be down.
 *
 * `gap` may be NULL. It is called, with the listener's context, whenever the hints that follow may
 * not continue those before: a key was deleted, or the watch has begun anew. */
struct metadata *metadata_open_etcd(struct event_base *base,
                                    const struct metadata_etcd_config *config,
                                    const struct metadata_listener *listener,
                                    void (*gap)(void *context), struct metadata_error *error);

struct metadata_copy_config {
    const char *directory;
    uint64_t cluster_id; /* the data folder's, or 0 if it has joined none */
    /* Hears what has become of a copy that could not be read or written. */
    void (*warn)(void *context, const char *text);
};

/* etcd, with a copy of all that the listener hears kept in a directory, from which etcd's data can
 * be rebuilt. Keys must never be deleted through it: every other node would take that for a loss.
 */
struct metadata *metadata_open_copied(struct event_base *base,
                                      const struct metadata_etcd_config *etcd,
                                      const struct metadata_copy_config *copy,
                                      const struct metadata_listener *listener,
                                      struct metadata_error *error);

/* Opens or makes the store in `directory`, a folder of its own whose parent exists. Returns NULL if
 * it is in use, damaged or of another format. After a commit has failed, every request comes back
 * METADATA_UNKNOWN with the reason. */
struct metadata *metadata_open_local(struct event_base *base, const char *directory,
                                     const struct metadata_listener *listener,
                                     struct metadata_error *error);

/* The request is only borrowed. A swap writes no key twice, and may share its revision with others.
 * When an etcd member falls silent, a swap is sent again to another: its METADATA_CONFLICT may then
 * show its own writes, and a copy may still arrive after its result. */
void metadata_submit(struct metadata *store, const struct metadata_request *request);

/* Requests still under way get no result. Call it before the event base is freed. It does
 * nothing for NULL. */
void metadata_close(struct metadata *store);
