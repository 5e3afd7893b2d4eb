/* What a node asks of the metadata store, and what it hears back. The cores speak in these types;
 * metadata/ carries them out on etcd or on a local LMDB. A read is linearizable unless it
 * says that it may lag. */
#pragma once

#include "base/bytes.h"

enum {
    METADATA_MAX_KEY_BYTES = 127,
    METADATA_MAX_ITEMS = 100, /* of `checks`, and of `writes` */
};

struct metadata_item {
    const char *key;    /* printable ASCII, without the cluster's prefix */
    struct slice value; /* never empty in the store: writing an empty one deletes the key */
    uint64_t revision;  /* of the key's last write, growing over the whole store; 0 if absent */
};

enum metadata_op {
    METADATA_GET,  /* the keys of `checks` */
    METADATA_LIST, /* every key written after `after_revision`, as of one revision */
    METADATA_SWAP, /* all of `writes` if each of `checks` has its revision, else none */
};

struct metadata_request {
    uint64_t ticket; /* not 0 */
    enum metadata_op op;
    uint64_t after_revision;
    bool may_lag; /* a listing that may miss the latest writes, which spares etcd a Raft round */
    const struct metadata_item *checks;
    size_t check_count;
    const struct metadata_item *writes;
    size_t write_count;
};

enum metadata_outcome {
    METADATA_DONE,
    METADATA_CONFLICT, /* nothing was written; `items` are those of `checks` that exist, as now */
    METADATA_UNKNOWN,  /* no answer: a swap may have happened, or may happen later */
};

/* Every request gets exactly one result, within a few seconds, in any order. */
struct metadata_result {
    uint64_t ticket;
    enum metadata_outcome outcome;
    uint64_t revision; /* the store's; for a swap that is done, that of its writes */
    const struct metadata_item *items; /* absent keys are left out */
    size_t item_count;
    const uint64_t *first_revisions; /* from etcd alone: when each item's key was first written */
    size_t key_count; /* with a listing from etcd: how many keys there are, listed or not */

    const char *error; /* with METADATA_UNKNOWN, and with `read_only` */
    bool read_only;    /* with any outcome: etcd answers reads, but refuses writes */
    bool records_lost; /* etcd answers, but no longer holds this cluster's records */
    bool disk_hung;    /* the fault is not etcd's: this node's disk does not take the copy */
};
