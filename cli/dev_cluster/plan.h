/* What dev-cluster runs, on which ports, and where the data goes:
 *
 *     DATA/etcd/  DATA/etcd.log  DATA/n1/  DATA/n1.log  DATA/n2/  ... */
#pragma once

#include "cli/dev_cluster/process.h"
#include "cli/framework/command.h"

#define DEV_HOST "127.0.0.1"

enum {
    DEV_MAX_NODES = 26 /* each node's zone is named by a letter */
};

/* etcd, or a node. Each listens on `port` and on the next. */
struct dev_member {
    struct dev_process process;
    unsigned port;
    char zone[2];
};

struct dev_plan {
    const char *data;
    int lock; /* the data folder, held against a second dev-cluster */
    struct dev_member members[1 + DEV_MAX_NODES]; /* etcd, and then the nodes */
    size_t member_count;
    unsigned kafka_port; /* the first node's, which the others' follow; 0 for none */
};

/* Takes the data folder and sees that the ports are free, or reports why not. Free the plan either
 * way. */
enum exit_status dev_plan_make(struct dev_plan *plan, const struct invocation *call);
/* Adds a node, which is down, on the next two ports; or reports why not. */
void dev_plan_grow(struct dev_plan *plan);
void dev_plan_free(struct dev_plan *plan);
