/* Requests to the metadata store that are under way, and the poll that repairs what a watch lost.
 * Whatever a result shows goes into the catalog before its asker hears of it. */
#include "cluster/state.h"

#include <stdio.h>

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

struct query *query_create(enum query_purpose purpose, enum metadata_op op)
{
    struct query *query = NEW(struct query);
    query->purpose = purpose;
    query->op = op;
    return query;
}

static void *keep(struct query *query, const void *data, size_t size)
{
    return memcpy(memory_must(arena_allocate(&query->arena, size)), data, size);
}

void query_check(struct query *query, struct metadata_key key, uint64_t revision)
{
    struct metadata_item check = {keep(query, key.text, strlen(key.text) + 1), {0}, revision};
    VECTOR_PUSH(&query->checks, check);
}

void query_write_bytes(struct query *query, struct metadata_key key, struct slice value)
{
    struct metadata_item write = {keep(query, key.text, strlen(key.text) + 1),
                                  {keep(query, value.data, value.size), value.size},
                                  0};
    VECTOR_PUSH(&query->writes, write);
}

void query_write(struct query *query, struct metadata_key key, const ProtobufCMessage *record)
{
    struct buffer value = {0};
    binary_encode(&value, record);
    query_write_bytes(query, key, buffer_slice(&value));
    buffer_free(&value);
}

void query_send(struct node *node, struct query *query)
{
    query->ticket = ++node->tickets;
    HASH_ADD(hh, node->queries, ticket, sizeof(query->ticket), query);
    struct metadata_request request = {
        .ticket = query->ticket,
        .op = query->op,
        .after_revision = node->listed_revision,
        .may_lag = query->purpose == QUERY_POLL,
        .checks = query->checks.items,
        .check_count = query->checks.count,
        .writes = query->writes.items,
        .write_count = query->writes.count,
    };
    node->io.metadata(node->io.context, &request);
}

void query_free(struct query *query)
{
    arena_free(&query->arena);
    VECTOR_FREE(&query->checks);
    VECTOR_FREE(&query->writes);
    free(query);
}

void queries_free(struct node *node)
{
    struct query *query = node->queries;
    HASH_CLEAR(hh, node->queries);
    for (struct query *next; query; query = next) {
        next = query->hh.next;
        if (query->request)
            request_free(node, query->request);
        query_free(query);
    }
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
static void set_trouble(struct node *node, enum trouble trouble, const char *error)
{
    static const char *const headings[] = {
        [TROUBLE_NO_ANSWER] = "the metadata store does not answer",
        [TROUBLE_READ_ONLY] = "the metadata store takes no writes",
        [TROUBLE_RECORDS_LOST] = "the metadata store cannot be trusted",
        [TROUBLE_DISK] = "the metadata store cannot be used",
    };
    bool was_down = node->ledger_env.metadata_down;
    bool down = trouble != TROUBLE_NONE;
    node->ledger_env.metadata_down = down;
    node->metadata_state.may_return_soon = trouble == TROUBLE_NO_ANSWER || trouble == TROUBLE_DISK;
    snprintf(node->metadata_error, sizeof(node->metadata_error), "%s", down ? error : "");
    if (down && !(node->metadata_state.logged_troubles & 1U << trouble)) {
        node->metadata_state.logged_troubles |= 1U << trouble;
        node_log(node, trouble == TROUBLE_RECORDS_LOST ? NODE_ERROR : NODE_WARNING, "%s: %s",
                 headings[trouble], error);
    } else if (was_down && !down) {
        node->metadata_state.logged_troubles = 0;
        node_log(node, NODE_INFO, "the metadata store answers again");
        partitions_wake_owned(node);
    }
}

/* A listing costs etcd time in proportion to all keys, however few have changed. So with many
 * queues the watch is relied on for longer, and only the two keys that a ring change touches are
 * read. */
struct query *query_for_news(struct node *node, enum query_purpose purpose, bool must_list)
{
    uint64_t queues = HASH_COUNT(node->queues);
    if (must_list || queues <= FEW_QUEUES || node->list_at_ms <= node->now.steady_ms) {
        node->list_at_ms = node->now.steady_ms + LIST_MS_PER_QUEUE * queues;
        return query_create(purpose, METADATA_LIST);
    }
    struct query *query = query_create(purpose, METADATA_GET);
    query_check(query, KEY_OF_CLUSTER, 0);
    query_check(query, key_of_ring(node->ledger_env.epoch + 1), 0);
    return query;
}

static void poll_after(struct node *node, uint64_t interval_ms, bool must_list)
{
    if (node->polling || !node_reached(node, node->polled_at_ms + interval_ms))
        return;
    node->polling = true;
    node->polled_at_ms = node->now.steady_ms;
    query_send(node, query_for_news(node, QUERY_POLL, must_list));
}

void queries_poll_soon(struct node *node)
{
    poll_after(node, POLL_AGAIN_MS / 5, true);
}

void queries_step(struct node *node)
{
    poll_after(node, node->metadata_state.may_return_soon ? POLL_AGAIN_MS : POLL_MS, false);
    if (node->polling && !node->config.standalone &&
        node_reached(node, greater(node->polled_at_ms, node->answered_at_ms) + POLL_OVERDUE_MS) &&
        !node->ledger_env.metadata_down)
        set_trouble(node, TROUBLE_NO_ANSWER, "it is silent");
}

static void learn(struct node *node, struct query *query, const struct metadata_result *result)
{
    if (result->outcome != METADATA_UNKNOWN)
        node->answered_at_ms = node->now.steady_ms;
    node->metadata_disk_hung = result->disk_hung;
    set_trouble(node, trouble_of(result), result->error ? result->error : "no answer");
    for (size_t i = 0; i < result->item_count; i++)
        catalog_apply(node, &result->items[i]);
    if (result->outcome != METADATA_DONE)
        return;
    VECTOR_EACH (write, &query->writes) {
        write->revision = result->revision;
        catalog_apply(node, write);
    }
    if (query->op == METADATA_LIST) {
        node->listed_revision = greater(node->listed_revision, result->revision);
        node->plan_at_ms = 0;
    }
}

void queries_done(struct node *node, const struct metadata_result *result)
{
    struct query *query;
    HASH_FIND(hh, node->queries, &result->ticket, sizeof(result->ticket), query);
    if (!query)
        return;
    HASH_DEL(node->queries, query);
    learn(node, query, result);
    switch (query->purpose) {
    case QUERY_POLL:
        node->polling = false;
        break;
    case QUERY_REFRESH:
        break;
    case QUERY_JOIN:
        join_done(node, query, result->outcome);
        break;
    case QUERY_PLAN:
        node->planning = false;
        break;
    case QUERY_STORE:
        node->old_copies.recording = false;
        break;
    case QUERY_LEDGER:
    case QUERY_SETTINGS:
        partition_query_done(node, query, result);
        break;
    case QUERY_READ:
    case QUERY_WRITE:
        request_query_done(node, query, result->outcome);
        break;
    }
    query_free(query);
}
