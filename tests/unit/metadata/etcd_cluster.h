/* Real etcd members on loopback, which die with the test that started them. */
#pragma once

#include "metadata/etcd/json.h"

#include <sys/types.h>

enum {
    MAX_MEMBERS = 3
};

struct etcd_member {
    pid_t pid; /* 0 while it is down */
    char url[32];
    char peer_url[32];
    int reservations[2];
};

struct etcd_cluster {
    char folder[256];
    struct etcd_member members[MAX_MEMBERS];
    size_t size;
    char peers[128];
    char endpoints[128];
};

/* Returns once every member serves. */
void etcd_cluster_start(struct etcd_cluster *cluster, size_t size);
void etcd_cluster_stop(struct etcd_cluster *cluster);

void etcd_member_start(struct etcd_cluster *cluster, size_t index);
void etcd_member_await(const struct etcd_cluster *cluster, size_t index);
void etcd_member_kill(struct etcd_cluster *cluster, size_t index);
void etcd_member_freeze(const struct etcd_cluster *cluster, size_t index);

size_t etcd_cluster_leader(const struct etcd_cluster *cluster);
/* Sets `endpoints` to begin with that member. */
void etcd_cluster_prefer(struct etcd_cluster *cluster, size_t first);

/* A request that must succeed, made without the code under test. It takes the request. */
void etcd_cluster_ask(const struct etcd_cluster *cluster, const char *path, json_t *request);
/* The sum of the first member's metrics whose lines begin so. */
double etcd_cluster_metric(const struct etcd_cluster *cluster, const char *beginning);
