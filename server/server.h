/* Runs one node on real sockets, threads and disks, until it is told to stop. */
#pragma once

#include "metadata/metadata.h"

#define SERVER_DEFAULT_DATA "./shardq-data"
#define SERVER_DEFAULT_HTTP "127.0.0.1:7471"
#define SERVER_DEFAULT_SQS_ACCOUNT "000000000000"
#define SERVER_DEFAULT_CLUSTER "shardq"
#define SERVER_DEFAULT_SCRUB_INTERVAL_MS (24ULL * 60 * 60 * 1000)

/* Text is borrowed for the whole run. A setting left NULL or 0 takes its default. */
struct server_config {
    const char *data;       /* the data folder; made if it is missing */
    const char *listen;     /* HOST:PORT for clients and other nodes */
    const char *http;       /* HOST:PORT */
    const char *advertise;  /* HOST:PORT at which others reach `listen` */
    const char *http_hosts; /* without keys, the names by which a browser may use /v1 */
    const char *kafka;      /* HOST:PORT for Kafka's clients; without it there is no such port */
    const char *kafka_advertise;
    const char *sqs_account;    /* the 12 digits in SQS's queue URLs and ARNs */
    bool sqs_store_unsupported; /* SQS's policies and encryption are stored, to no effect */

    struct metadata_etcd_config etcd; /* a standalone node has no endpoints */

    const char *auth_file;
    bool allow_anonymous; /* to listen beyond loopback without one */
    const char *tls_cert; /* PEM files, as in struct tls_files */
    const char *tls_key;
    const char *tls_ca;

    const char *node_id; /* default: the data folder's, or the host's name and the port */
    const char *zone;
    bool accept_old_copy;
    uint32_t weight;
    bool broker; /* the roles; with neither set, the node has both */
    bool sequencer;

    uint32_t shards;
    uint32_t replicas;
    uint32_t vnodes;

    uint64_t max_disk_bytes; /* default: as much as the file system has */
    uint64_t max_memory_bytes;
    uint64_t replace_after_ms;
    uint64_t move_bytes_per_second;
    uint64_t scrub_interval_ms;
};

/* Returns the exit status: 0 after SIGTERM, SIGINT or the node's removal, and 1 after a failure,
 * whose cause it has logged. `argv` is the process's whole command line, as main() got it: a
 * cluster node whose store is damaged executes that again, to start over under the same pid. */
int server_run(const struct server_config *config, char *const argv[]);
