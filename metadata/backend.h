/* What the kinds of store share: the interface that each implements, and a request while a store
 * holds it. They are etcd/, local/, and the two layers in copy/ that wrap etcd/. */
#pragma once

#include "base/vector.h"
#include "metadata/metadata.h"
#include "proto/arena.h"

/* Items that own their keys and values. All zero is empty. */
struct item_list {
    VECTOR(struct metadata_item) list;
    VECTOR(uint64_t) first_revisions; /* one for each item if etcd has sent them, or else none */
    struct arena bytes;
};

void item_list_add(struct item_list *items, struct slice key, struct slice value,
                   uint64_t revision);
void item_list_free(struct item_list *items);

/* The item with that key, or NULL. */
const struct metadata_item *items_find(const struct metadata_item *items, size_t count,
                                       const char *key);

/* A request, from its submission until its result has been heard. */
struct metadata_job {
    struct metadata_job *prev, *next;
    struct metadata_request request; /* points into `asked` */
    struct item_list asked;

    enum metadata_outcome outcome;
    uint64_t revision;
    struct item_list found;
    size_t key_count;

    size_t most_in_transaction; /* for etcd/: how many jobs may share one with it; 0 for any */
    uint64_t awaited_write;     /* for copy/: its result is held until this write is on disk */
    uint64_t held_at_tick;
};

/* Copies the request. */
struct metadata_job *metadata_job_create(const struct metadata_request *request);

/* The first member of each kind of store. */
struct metadata {
    struct metadata_listener listener;
    void (*take)(struct metadata *store, struct metadata_job *job);
    void (*close)(struct metadata *store);
};

/* Tells the listener of each job in the list, and frees them. With an `error`, their outcomes
 * are unknown, whatever they had found. */
void metadata_jobs_finish(struct metadata *store, struct metadata_job *list, const char *error);
/* The same, with each result starting out as `common`. What a job has found is filled in
 * unless the common outcome is METADATA_UNKNOWN. */
void metadata_jobs_report(struct metadata *store, struct metadata_job *list,
                          struct metadata_result common);
void metadata_jobs_free(struct metadata_job *list);

/* Returns false, for the caller to pass on. */
__attribute__((format(printf, 2, 3))) bool metadata_fail(struct metadata_error *error,
                                                         const char *format, ...);
