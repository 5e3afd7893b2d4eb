/* Rebuilds a cluster's records in an etcd that has lost them, from the copies in its nodes' data
 * folders. */
#pragma once

#include "metadata/metadata.h"

struct rebuild_plan {
    struct metadata_etcd_config etcd;
    char *const *folders;
    size_t folder_count;
    char *const *absent; /* the ids of members whose complete copies are not to be had */
    size_t absent_count;
};

struct rebuilt {
    size_t nodes;
    size_t queues;
};

/* False after a failure, whose cause it has logged. Running it again is then safe. */
bool rebuild_run(const struct rebuild_plan *plan, struct rebuilt *rebuilt);
