/* shardq serve: from options to the server's settings. */
#include "cli/commands/commands.h"
#include "cli/framework/etcd_options.h"
#include "cli/framework/report.h"
#include "ring/snapshot.h"
#include "server/log.h"
#include "server/server.h"

static bool read_roles(const char *text, struct server_config *config)
{
    char *roles = memory_must(strdup(text));
    char *rest = NULL;
    bool known = true;
    for (char *role = strtok_r(roles, ", ", &rest); role; role = strtok_r(NULL, ", ", &rest)) {
        if (strcasecmp(role, "broker") == 0)
            config->broker = true;
        else if (strcasecmp(role, "sequencer") == 0)
            config->sequencer = true;
        else
            known = false;
    }
    free(roles);
    if (known && (config->broker || config->sequencer))
        return true;
    report("--roles must be broker, sequencer or broker,sequencer, not '%s'", text);
    return false;
}

static bool choose_log_format(const char *text)
{
    bool json = strcasecmp(text, "json") == 0;
    log_begin(json);
    if (json || strcasecmp(text, "text") == 0)
        return true;
    report("--log-format must be text or json, not '%s'", text);
    return false;
}

static enum exit_status run_serve(const struct invocation *call)
{
    struct server_config config = {
        .data = option_text(call, "data"),
        .listen = option_text(call, "listen"),
        .http = option_text(call, "http"),
        .advertise = option_text(call, "advertise"),
        .http_hosts = option_text(call, "http-hosts"),
        .kafka = option_text(call, "kafka"),
        .kafka_advertise = option_text(call, "kafka-advertise"),
        .sqs_account = option_text(call, "sqs-account"),
        .sqs_store_unsupported = option_switch(call, "sqs-store-unsupported"),
        .etcd = etcd_options_read(call),
        .accept_old_copy = option_switch(call, "accept-old-copy"),
        .auth_file = option_text(call, "auth-file"),
        .allow_anonymous = option_switch(call, "allow-anonymous"),
        .tls_cert = option_text(call, "tls-cert"),
        .tls_key = option_text(call, "tls-key"),
        .tls_ca = option_text(call, "tls-ca"),
        .node_id = option_text(call, "node-id"),
        .zone = option_text(call, "zone"),
        .weight = (uint32_t)option_number(call, "weight"),
        .shards = (uint32_t)option_number(call, "shards"),
        .replicas = (uint32_t)option_number(call, "replicas"),
        .vnodes = (uint32_t)option_number(call, "vnodes"),
        .max_disk_bytes = option_number(call, "max-disk"),
        .max_memory_bytes = option_number(call, "max-memory"),
        .replace_after_ms = option_number(call, "replace-after"),
        .move_bytes_per_second = option_number(call, "move-rate"),
        .scrub_interval_ms = option_number(call, "scrub-interval"),
    };
    if (!read_roles(option_text(call, "roles"), &config) ||
        !choose_log_format(option_text(call, "log-format")))
        return EXIT_USAGE;
    return server_run(&config, call->command_line) == 0 ? EXIT_DONE : EXIT_FAILED;
}

static const struct option_spec serve_options[] = {
    {"config", OPTION_CONFIG, .help = "an INI file with any of these options"},
    {"data", OPTION_TEXT, "DIR", .help = "the data folder", .default_value = SERVER_DEFAULT_DATA},
    {"listen", OPTION_TEXT, "HOST:PORT", .help = "for clients and nodes",
     .default_value = DEFAULT_SERVER},
    {"http", OPTION_TEXT, "HOST:PORT", .help = "for /v1, SQS, the dashboard, metrics and probes",
     .default_value = SERVER_DEFAULT_HTTP},
    {"http-hosts", OPTION_TEXT, "NAME,...",
     .help = "without keys, the DNS names that browsers may use"},
    {"advertise", OPTION_TEXT, "HOST:PORT", .help = "where others reach --listen, if elsewhere"},
    {"kafka", OPTION_TEXT, "HOST:PORT", .help = "for Kafka's clients (default: no such port)"},
    {"kafka-advertise", OPTION_TEXT, "HOST:PORT", .help = "where they reach --kafka, if elsewhere"},
    {"sqs-account", OPTION_TEXT, "ID", .help = "the 12 digits in SQS's queue URLs and ARNs",
     .default_value = SERVER_DEFAULT_SQS_ACCOUNT},
    {"sqs-store-unsupported", OPTION_SWITCH,
     .help = "store SQS policy and encryption, to no effect"},
    ETCD_OPTIONS("join the cluster that this etcd describes"),
    {"accept-old-copy", OPTION_SWITCH,
     .help = "serve a restored data folder, and lose what it lacks"},
    {"auth-file", OPTION_TEXT, "FILE", .help = "admit only these access keys; reread on SIGHUP"},
    {"allow-anonymous", OPTION_SWITCH, .help = "listen beyond loopback with no --auth-file"},
    {"tls-cert", OPTION_TEXT, "FILE", .help = "use TLS on every port; reread on SIGHUP"},
    {"tls-key", OPTION_TEXT, "FILE", .help = "that certificate's private key"},
    {"tls-ca", OPTION_TEXT, "FILE", .help = "who signs other nodes' (default: the system's list)"},
    {"node-id", OPTION_NAME, "ID", .help = "this node's name; the data folder remembers it"},
    {"zone", OPTION_TEXT, "ZONE", .help = "replicas are spread over different zones"},
    {"weight", OPTION_NUMBER, .help = "this node's share of the data (default: 1)", .least = 1,
     .most = SNAPSHOT_MAX_WEIGHT},
    {"roles", OPTION_TEXT, "ROLE,...", .help = "what this node does",
     .default_value = "broker,sequencer"},
    {"shards", OPTION_NUMBER, .help = "of a new cluster (default: 4096)", .least = 1,
     .most = SNAPSHOT_MAX_SHARDS},
    {"replicas", OPTION_NUMBER, .help = "of a new cluster (default: 3; standalone 1)", .least = 1,
     .most = SNAPSHOT_MAX_REPLICAS},
    {"vnodes", OPTION_NUMBER, .help = "tokens for each unit of weight, likewise (default: 256)",
     .least = 1, .most = SNAPSHOT_MAX_VNODES},
    {"max-disk", OPTION_SIZE, .help = "refuse enqueues once this much is stored", .least = 1},
    {"max-memory", OPTION_SIZE, .help = "the node's budget for caches and buffers", .least = 1},
    {"replace-after", OPTION_DURATION,
     .help = "replace a broker that is dead this long (default: 10m)", .least = 1},
    {"move-rate", OPTION_SIZE, .help = "copy at most this much a second in a ring change",
     .least = 1},
    {"scrub-interval", OPTION_DURATION, .help = "check all stored data this often (default: 1d)",
     .least = 1},
    {"log-format", OPTION_TEXT, "FORMAT", .help = "text or json", .default_value = "text"},
    {0},
};

const struct command serve_command = {
    .name = "serve",
    .summary = "Run a node: standalone, or with --etcd as part of a cluster",
    .details = "A flag wins over the environment, and that over --config.",
    .example = "shardq serve --data ./shardq-data",
    .options = serve_options,
    .run = run_serve,
};
