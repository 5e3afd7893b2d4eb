/* Puts a server together: its folder, sockets, store and metadata, and the node between them. */
#include "server/state.h"

#include "base/memory.h"
#include "gateway/core/job.h"
#include "gateway/sqs/gateway.h"
#include "metadata/metadata.h"
#include "server/audit_log.h"
#include "server/disk/disk.h"
#include "server/disk/set_aside.h"
#include "server/http/gateways.h"
#include "server/http/http.h"
#include "server/kafka_port.h"
#include "server/log.h"
#include "server/monitoring/dashboard.h"
#include "server/monitoring/metrics.h"
#include "server/net/network.h"
#include "server/process.h"
#include "server/system.h"
#include "server/thread_pool.h"

#include <event2/event.h>
#include <event2/listener.h>
#include <unistd.h>

static uint64_t io_dial(void *context, const char *address)
{
    struct server *server = context;
    return network_dial(server->network, address);
}

static void io_send(void *context, uint64_t connection, struct frame *frame)
{
    struct server *server = context;
    server->moved_bytes += frame->size;
    if (connection & PIPE_CONNECTION_BIT)
        sessions_node_send(&server->gateway->sessions, connection, frame);
    else
        network_send(server->network, connection, frame);
}

static void io_close(void *context, uint64_t connection)
{
    struct server *server = context;
    if (connection & PIPE_CONNECTION_BIT)
        sessions_node_close(&server->gateway->sessions, connection);
    else
        network_close(server->network, connection);
}

static void io_disk(void *context, struct broker_job *job)
{
    struct server *server = context;
    server->moved_bytes += job->size;
    disk_add(server->disk, job);
}

static void io_metadata(void *context, const struct metadata_request *request)
{
    struct server *server = context;
    metadata_submit(server->metadata, request);
}

static void io_bind(void *context, uint64_t cluster_id)
{
    struct server *server = context;
    if (!folder_bind(&server->folder, cluster_id))
        _exit(EXIT_FAILURE);
}

static void io_log(void *context, enum node_log_level level, const char *text)
{
    (void)context;
    log_event(level, "%s", text);
}

static void io_audit(void *context, const Wire__AuditEvent *event)
{
    (void)context;
    audit_log_write(event);
}

static struct node_client io_client(void *context, uint64_t connection, uint64_t caller)
{
    const struct server *server = context;
    struct node_client client = {WIRE__AUDIT_PROTOCOL__NATIVE, ""};
    if (!(connection & PIPE_CONNECTION_BIT)) {
        struct address far_end = network_far_end(server->network, connection);
        memcpy(client.address, far_end.host, strnlen(far_end.host, sizeof(client.address) - 1));
        return client;
    }
    const struct gateway_job *job = gateway_find_job(server->gateway, caller);
    if (job) {
        client.protocol = job->protocol->audited_as;
        memcpy(client.address, job->address, sizeof(client.address));
    }
    return client;
}

static void io_spread(void *context, void (*work)(void *argument, size_t index), void *argument,
                      size_t count)
{
    struct server *server = context;
    thread_pool_spread(server->pool, work, argument, count);
}

static size_t io_unsent_bytes(void *context)
{
    const struct server *server = context;
    return network_excess_bytes(server->network) + http_excess_bytes(server->http) +
           kafka_port_excess_bytes(server->kafka);
}

static void on_frame(void *context, uint64_t connection, struct slice message,
                     struct payload *payload)
{
    struct server *server = context;
    server->moved_bytes += message.size;
    node_frame(server->node, system_now(), connection, message, payload);
}

static void on_closed(void *context, uint64_t connection)
{
    struct server *server = context;
    node_closed(server->node, system_now(), connection);
}

static enum node_standing standing_of(void *context, uint64_t connection)
{
    struct server *server = context;
    return node_standing(server->node, connection);
}

static void on_metadata_done(void *context, const struct metadata_result *result)
{
    struct server *server = context;
    node_metadata_done(server->node, system_now(), result);
}

static void on_metadata_changed(void *context, const struct metadata_item *item)
{
    struct server *server = context;
    node_metadata_changed(server->node, system_now(), item);
}

static bool open_sockets(struct server *server)
{
    /* Deadlines are in milliseconds, and the default clock ticks every four. */
    struct event_config *options = memory_must(event_config_new());
    event_config_set_flag(options, EVENT_BASE_FLAG_PRECISE_TIMER);
    server->base = memory_must(event_base_new_with_config(options));
    event_config_free(options);

    struct settings *settings = &server->settings;
    struct security *security = &server->security;
    if (security_open(security, &settings->config, server->base))
        server->client_socket = address_listen(&settings->listen, server->base, "--listen");
    if (server->client_socket && security_permits(security, server->client_socket, "--listen"))
        server->http_socket = address_listen(&settings->http, server->base, "--http");
    bool open = server->http_socket && security_permits(security, server->http_socket, "--http");
    if (open && settings->config.kafka) {
        server->kafka_socket = address_listen(&settings->kafka, server->base, "--kafka");
        open = server->kafka_socket && security_permits(security, server->kafka_socket, "--kafka");
    }
    settings_name(settings);
    return open;
}

static void warn_of_metadata_copy(void *context, const char *text)
{
    (void)context;
    log_event(NODE_WARNING, "%s", text);
}

static bool open_metadata(struct server *server)
{
    const struct server_config *config = &server->settings.config;
    struct metadata_listener listener = {server, on_metadata_done, on_metadata_changed};
    struct metadata_error error;
    bool standalone = server->folder.standalone;
    char *path = folder_path(&server->folder, standalone ? FOLDER_METADATA : FOLDER_METADATA_COPY);
    struct metadata_copy_config copy = {path, server->folder.cluster_id, warn_of_metadata_copy};
    server->metadata =
        standalone ? metadata_open_local(server->base, path, &listener, &error)
                   : metadata_open_copied(server->base, &config->etcd, &copy, &listener, &error);
    free(path);
    return server->metadata || LOG_FAILURE("%s", error.text);
}

static void create_node(struct server *server)
{
    const struct server_config *config = &server->settings.config;
    struct node_config node = {
        .id = server->folder.node_id,
        .address = server->settings.advertised,
        .zone = config->zone ? config->zone : "",
        .kafka_address = server->settings.kafka_advertised,
        .weight = config->weight,
        .broker = config->broker,
        .sequencer = config->sequencer,
        .standalone = !config->etcd.endpoints,
        .shards = config->shards,
        .replicas = config->etcd.endpoints ? config->replicas : 1,
        .vnodes = config->vnodes,
        .cluster_id = server->folder.cluster_id,
        .store_id = disk_store_id(server->disk),
        .accept_old_copy = config->accept_old_copy,
        .seed = system_random(),
        .max_memory_bytes = config->max_memory_bytes,
        .replace_after_ms = config->replace_after_ms,
        .move_bytes_per_second = config->move_bytes_per_second,
    };
    struct node_io io = {
        .context = server,
        .dial = io_dial,
        .send = io_send,
        .close = io_close,
        .disk = io_disk,
        .metadata = io_metadata,
        .bind = io_bind,
        .log = io_log,
        .audit = io_audit,
        .client = io_client,
        .unsent_bytes = io_unsent_bytes,
        .random = system_fill_random,
        .spread = io_spread,
    };
    server->node = node_create(&node, &io, system_now());
}

static void log_start(const struct server *server)
{
    char listen[ADDRESS_TEXT_BYTES];
    char http[ADDRESS_TEXT_BYTES];
    address_format(&server->settings.listen, listen);
    address_format(&server->settings.http, http);
    log_event(NODE_INFO,
              "shardq " SHARDQ_VERSION ", node %s: listening on %s, HTTP on %s, data in %s",
              server->folder.node_id, listen, http, server->folder.path);
}

static bool start(struct server *server, enum restart_cause cause)
{
    const struct server_config *config = &server->settings.config;
    size_t descriptors = process_prepare();
    if (!folder_open(&server->folder, config->data) || !open_sockets(server) ||
        !folder_claim(&server->folder, config->node_id, server->settings.default_node_id,
                      !config->etcd.endpoints))
        return false;
    log_start(server);
    server->disk = disk_open(server->base, &server->folder, config, cause);
    if (!server->disk || !open_metadata(server))
        return false;

    const struct tls *tls = server->security.tls;
    struct server_limits limits =
        server_limits_of(config->max_memory_bytes, descriptors, tls, server->kafka_socket);
    struct network_handler handler = {server, on_frame, on_closed, standing_of};
    server->network =
        network_create(server->client_socket, tls, &native_codec, &limits.native, &handler);
    server->pool = thread_pool_create(thread_pool_default_size());
    create_node(server);
    security_guard_node(&server->security, server->node);
    server->gateway = gateway_create(server->node, server->settings.advertised, system_random());
    server->sqs = gateways_create_sqs(server->gateway, config);
    server->http = http_create(server->http_socket, tls, &limits.http, server->node);
    http_route(server->http, "/", HTTP_READS | HTTP_POSTS, gateways_serve_sqs, server);
    gateways_route_api(server, config);
    http_route(server->http, "/metrics", HTTP_READS, metrics_serve, server);
    dashboard_add_routes(server);
    if (server->kafka_socket)
        server->kafka = kafka_port_create(server, server->kafka_socket, &limits);
    server->client_socket = server->http_socket = server->kafka_socket = NULL;
    return true;
}

/* The connections are closed before the store, which may take long, because their closing is what
 * tells peers and clients to look elsewhere. */
static void destroy_parts(struct server *server)
{
    if (server->node) {
        kafka_port_destroy(server->kafka);
        server->kafka = NULL;
        node_destroy(server->node);
        thread_pool_destroy(server->pool);
        gateway_destroy(server->gateway);
        sqs_gateway_destroy(server->sqs);
        http_destroy(server->http);
        network_destroy(server->network);
    }
    if (server->client_socket)
        evconnlistener_free(server->client_socket);
    if (server->http_socket)
        evconnlistener_free(server->http_socket);
    if (server->kafka_socket)
        evconnlistener_free(server->kafka_socket);
    if (server->metadata)
        metadata_close(server->metadata);
    if (server->disk)
        disk_close(server->disk);
    security_close(&server->security);
    if (server->base)
        event_base_free(server->base);
}

/* Deletes a removed node's stores, unless they may hold messages whose loss was accepted. */
static bool retire(const struct folder *folder, bool given_up)
{
    bool keeps_store = given_up && folder_has(folder, FOLDER_STORE);
    if (!(keeps_store || folder_delete(folder, FOLDER_STORE)) ||
        !set_aside_release_all(folder, given_up))
        return false;
    log_event(NODE_INFO,
              "this node was removed from the cluster, and %s; to have it join again, start it on "
              "an empty data folder",
              keeps_store ? "keeps its store, which may hold messages whose loss was accepted"
                          : "has deleted its store");
    return true;
}

int server_run(const struct server_config *config, char *const argv[])
{
    struct server server = {.program = argv[0], .started_at_ms = system_now().wall_ms};
    enum restart_cause cause = restart_prepare(argv);
    bool started = settings_read(&server.settings, config) && start(&server, cause);
    enum loop_end end = started ? loop_run(&server) : LOOP_FAILED;
    restart_on_crash(RESTART_NONE, RESTART_NONE);
    bool given_up = end == LOOP_REMOVED && node_any_store_given_up(server.node);
    destroy_parts(&server);

    if (end == LOOP_REMOVED && !retire(&server.folder, given_up))
        end = LOOP_FAILED;
    if (end == LOOP_STOPPED)
        log_event(NODE_INFO, "stopped");
    folder_close(&server.folder);
    return end == LOOP_FAILED ? EXIT_FAILURE : EXIT_SUCCESS;
}
