#include "cluster/catalog/metadata_client.h"

enum {
    POLL_MS = 1000,
    POLL_AGAIN_MS = 100,
    POLL_OVERDUE_MS = 1500,
    FEW_QUEUES = 200,
    LIST_MS_PER_QUEUE = 5,
};

enum trouble {
    TROUBLE_NONE,
    TROUBLE_NO_ANSWER,
    TROUBLE_READ_ONLY,
    TROUBLE_RECORDS_LOST,
    TROUBLE_DISK,
};

struct txn *txn_create(enum txn_purpose purpose, enum metadata_op op)
{
    struct txn *txn = NEW(struct txn);
    txn->purpose = purpose;
    txn->op = op;
    return txn;
}

static void *keep(struct txn *txn, const void *data, size_t size)
{
    return memory_must(arena_copy(&txn->arena, data, size));
}

void txn_check(struct txn *txn, struct metadata_key key, uint64_t revision)
{
    struct metadata_item check = {keep(txn, key.text, strlen(key.text) + 1), {0}, revision};
    VECTOR_PUSH(&txn->checks, check);
}

void txn_read(struct txn *txn, struct metadata_key key)
{
    INVARIANT(txn->op == METADATA_GET);
    txn_check(txn, key, 0);
}

void txn_write_bytes(struct txn *txn, struct metadata_key key, struct slice value)
{
    INVARIANT(txn->op == METADATA_SWAP);
    struct metadata_item write = {keep(txn, key.text, strlen(key.text) + 1),
                                  {keep(txn, value.data, value.size), value.size},
                                  0};
    VECTOR_PUSH(&txn->writes, write);
}

void txn_write(struct txn *txn, struct metadata_key key, const ProtobufCMessage *record)
{
    struct buffer value = {0};
    binary_encode(&value, record);
    txn_write_bytes(txn, key, buffer_slice(&value));
    buffer_free(&value);
}

struct txn *txn_swap_cluster(const struct catalog *catalog, enum txn_purpose purpose,
                             const Wire__ClusterRecord *cluster)
{
    struct txn *txn = txn_create(purpose, METADATA_SWAP);
    txn_check(txn, KEY_OF_CLUSTER, catalog->cluster_revision);
    txn_check(txn, key_of_ring(catalog->epoch + 1), 0);
    txn_write(txn, KEY_OF_CLUSTER, &cluster->base);
    return txn;
}

void txn_write_node(struct txn *txn, const struct peer *peer, const Wire__NodeRecord *record)
{
    txn_check(txn, key_of_node(peer->link.id), peer->revision);
    txn_write(txn, key_of_node(peer->link.id), &record->base);
}

void txn_send(struct metadata_client *client, struct txn *txn)
{
    INVARIANT(!txn->ticket);
    txn->ticket = ++client->tickets;
    HASH_ADD(hh, client->pending, ticket, sizeof(txn->ticket), txn);
    struct metadata_request request = {
        .ticket = txn->ticket,
        .op = txn->op,
        .after_revision = client->catalog->listed_revision,
        .may_lag = txn->purpose == TXN_POLL,
        .checks = txn->checks.items,
        .check_count = txn->checks.count,
        .writes = txn->writes.items,
        .write_count = txn->writes.count,
    };
    client->env->io.metadata(client->env->io.context, &request);
}

void txn_send_for(struct metadata_client *client, struct txn *txn, struct request *request)
{
    INVARIANT(txn->purpose == TXN_READ || txn->purpose == TXN_WRITE);
    txn->request = request;
    txn_send(client, txn);
}

void txn_free(struct txn *txn)
{
    arena_free(&txn->arena);
    VECTOR_FREE(&txn->checks);
    VECTOR_FREE(&txn->writes);
    free(txn);
}

static enum trouble trouble_of(const struct metadata_result *result)
{
    if (result->disk_hung)
        return TROUBLE_DISK;
    if (result->records_lost)
        return TROUBLE_RECORDS_LOST;
    if (result->read_only)
        return TROUBLE_READ_ONLY;
    return result->outcome == METADATA_UNKNOWN ? TROUBLE_NO_ANSWER : TROUBLE_NONE;
}

/* Each kind of trouble is logged once, until the store can be used again. */
static void set_trouble(struct metadata_client *client, enum trouble trouble, const char *error)
{
    static const char *const headings[] = {
        [TROUBLE_NO_ANSWER] = "the metadata store does not answer",
        [TROUBLE_READ_ONLY] = "the metadata store takes no writes",
        [TROUBLE_RECORDS_LOST] = "the metadata store cannot be trusted",
        [TROUBLE_DISK] = "the metadata store cannot be used",
    };
    bool down = trouble != TROUBLE_NONE;
    client->down = down;
    client->may_return_soon = trouble == TROUBLE_NO_ANSWER || trouble == TROUBLE_DISK;
    snprintf(client->error, sizeof(client->error), "%s", down ? error : "");
    if (down && !(client->logged_troubles & 1U << trouble)) {
        client->logged_troubles |= 1U << trouble;
        env_log(client->env, trouble == TROUBLE_RECORDS_LOST ? NODE_ERROR : NODE_WARNING, "%s: %s",
                headings[trouble], error);
    } else if (!down && client->logged_troubles) {
        client->logged_troubles = 0;
        env_log(client->env, NODE_INFO, "the metadata store answers again");
    }
}

/* A listing costs etcd time in proportion to all keys, however few have changed. So with many
 * queues the watch is relied on for longer, and only the two keys that a ring change touches are
 * read. */
struct txn *txn_for_news(struct metadata_client *client, enum txn_purpose purpose, bool must_list)
{
    uint64_t queues = client->catalog->queue_keys;
    if (must_list || queues <= FEW_QUEUES || client->list_at_ms <= client->env->now.steady_ms) {
        client->list_at_ms = client->env->now.steady_ms + LIST_MS_PER_QUEUE * queues;
        return txn_create(purpose, METADATA_LIST);
    }
    struct txn *txn = txn_create(purpose, METADATA_GET);
    txn_read(txn, KEY_OF_CLUSTER);
    txn_read(txn, key_of_ring(client->catalog->epoch + 1));
    return txn;
}

static void poll_after(struct metadata_client *client, uint64_t interval_ms, bool must_list)
{
    if (client->polling || !env_due(client->env, client->polled_at_ms + interval_ms))
        return;
    client->polling = true;
    client->polled_at_ms = client->env->now.steady_ms;
    txn_send(client, txn_for_news(client, TXN_POLL, must_list));
}

void metadata_client_poll_soon(struct metadata_client *client)
{
    poll_after(client, POLL_AGAIN_MS / 5, true);
}

void metadata_client_step(struct metadata_client *client)
{
    poll_after(client, client->may_return_soon ? POLL_AGAIN_MS : POLL_MS, false);
    if (client->polling && !client->env->config.standalone &&
        env_due(client->env,
                greater(client->polled_at_ms, client->answered_at_ms) + POLL_OVERDUE_MS) &&
        !client->down)
        set_trouble(client, TROUBLE_NO_ANSWER, "it is silent");
}

struct txn *txn_finish(struct metadata_client *client, const struct metadata_result *result)
{
    struct txn *txn;
    HASH_FIND(hh, client->pending, &result->ticket, sizeof(result->ticket), txn);
    if (!txn)
        return NULL;
    HASH_DEL(client->pending, txn);
    if (result->outcome != METADATA_UNKNOWN)
        client->answered_at_ms = client->env->now.steady_ms;
    client->disk_hung = result->disk_hung;
    set_trouble(client, trouble_of(result), result->error ? result->error : "no answer");
    return txn;
}
