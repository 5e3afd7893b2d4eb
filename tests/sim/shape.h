/* What a seed decides before its run begins: the cluster, and which faults it will meet. Each seed
 * leaves many faults out, since those that remain then reach deeper than an even mix does. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct world;

enum fault {
    FAULT_RESET,
    FAULT_PARTITION,
    FAULT_FREEZE,
    FAULT_CRASH,
    FAULT_CRASH_ALL,
    FAULT_CLEAN_STOP,
    FAULT_CLOCK_JUMP,
    FAULT_FULL_DISK,
    FAULT_METADATA_OUTAGE,
    FAULT_HUNG_DISK,
    /* Those from here on need a cluster. */
    FAULT_WIPE,
    FAULT_DAMAGE,
    FAULT_LOSE_MACHINE,
    FAULT_OLD_COPY,
    FAULT_LOSE_TWO_DISKS,
    FAULT_FINALIZE_UPGRADE,
    FAULT_JOIN,
    FAULT_DRAIN,
    FAULT_REWEIGHT,
    FAULT_RESEED,
    FAULT_REHASH,
    FAULT_KINDS,
};

/* What the applications do beyond enqueuing, taking and settling. */
enum feature {
    FEATURE_TTL = 1 << 0,
    FEATURE_RETENTION = 1 << 1,
    FEATURE_DELAYS = 1 << 2,
    FEATURE_SHORT_DEDUP_WINDOW = 1 << 3,
    FEATURE_PURGE = 1 << 4,
    FEATURE_SKIP = 1 << 5,
    FEATURE_SEEK = 1 << 6,
    FEATURE_PAUSE = 1 << 7,
    FEATURE_GROUP_DELETION = 1 << 8,
    FEATURE_CLIENT_DEATHS = 1 << 9,
    FEATURE_SESSION_EXPIRY = 1 << 10,
    FEATURE_BACKUP = 1 << 11,
    FEATURE_TENANTS = 1 << 12,
    FEATURE_MAX_BYTES = 1 << 13,
    FEATURE_LAST = FEATURE_MAX_BYTES,
};

/* How the mirrors of the switchover's queues end. */
enum ending {
    ENDING_NONE,
    ENDING_PLANNED,
    ENDING_FORCED,
};

struct shape {
    bool standalone;
    uint32_t nodes; /* at the start */
    uint32_t zones; /* 0: no node names one */
    bool split_roles;
    uint32_t shards;
    uint32_t vnodes;
    uint32_t replicas;
    uint32_t quorum;

    uint32_t round_bytes;
    uint64_t max_memory_bytes;
    uint32_t spill_bytes; /* a few messages' worth, or 0 for what the memory allows */
    uint64_t replace_after_ms;
    uint64_t move_bytes_per_second;

    /* Usual latencies. While faults last, `stall_permille` of operations take far longer. */
    uint32_t network_us;
    uint32_t disk_us;
    uint32_t metadata_us;
    uint32_t stall_permille;

    uint32_t faults_ms;    /* how long faults go on */
    uint32_t fault_gap_ms; /* between two, on average */
    uint32_t fault_weights[FAULT_KINDS];
    uint32_t unknown_swap_permille;
    uint32_t lost_watch_permille;
    uint32_t ambush_permille;       /* of swaps, that are followed at once by a fault */
    uint32_t merge_ambush_permille; /* of a merge's steps, after which its node crashes */
    uint32_t cancel_permille;       /* of ring changes */

    bool wrong_clocks; /* unless this is set, every wall clock is right all the time */
    bool accepts_loss; /* model_accept_loss() may be called */
    bool upgrades;     /* the cluster begins in the first format */
    uint32_t features;

    uint32_t mirrors;          /* that run at once */
    uint32_t small_keep_bytes; /* or 0 for more than a run writes */
    enum ending ending;
};

void shape_choose(struct world *world);
