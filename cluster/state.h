/* A node's parts, assembled. This header is for the files of cluster/ alone.
 *
 * The first five parts know nothing of the node, and each uses only parts that precede it. The
 * files that work across parts are given the node. No file calls one that calls it back: events
 * enter at node.c, which also passes on what a lower part says has changed. */
#pragma once

#include "cluster/audit/acts.h"
#include "cluster/audit/denials.h"
#include "cluster/membership/membership.h"
#include "cluster/placement/placement.h"

struct node {
    struct node_env env;
    struct peers peers;
    struct catalog catalog;
    struct metadata_client metadata;
    struct requests requests;

    /* audit/ */
    struct acts acts;
    struct denials denials;

    /* membership/ */
    struct join join;
    struct reporter reporter;
    struct hold_watch hold_watch;
    struct old_copies old_copies;
    struct clocks clocks;
    struct node_disk disk;
    char certificate_warning[SENTENCE_BYTES / 2];
    struct disk_lane reading, writing;
    struct lasting_condition store_spare, cluster_whole;

    /* placement/. node.c copies the time, epoch, format and etcd's health into `ledger_env`. */
    struct election election;
    struct scheduler scheduler;
    struct planner planner;
    struct ledger_env ledger_env;
    struct coordinator_env coordinator_env;

    uint64_t leave_by_ms;
    uint64_t surveyed_at_ms; /* 0 while nobody asks for the other nodes' stats */
};
