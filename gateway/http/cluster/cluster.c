/* The cluster's health, its ring, and who the caller is. */
#include "base/units.h"
#include "cluster/stats.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"

enum {
    POSITION_SHIFT = 40 /* a place on the ring keeps its top 24 bits */
};

static void put_sentences(struct buffer *out, const char *name, char *const *texts, size_t count)
{
    json_open(out, name, '[');
    for (size_t i = 0; i < count; i++)
        json_put_string(out, NULL, texts[i]);
    json_close(out, ']');
}

static void put_node(struct buffer *out, const Wire__NodeState *node)
{
    json_open(out, NULL, '{');
    json_put_string(out, "id", node->id);
    json_put_string(out, "address", node->address);
    json_put_string(out, "zone", node->zone);
    json_put_number(out, "weight", node->weight);
    json_put_string(out, "state", node->state);
    json_put_flag(out, "up", node->up);
    json_put_flag(out, "broker", node->broker);
    json_put_flag(out, "sequencer", node->sequencer);
    json_put_flag(out, "full", node->full);
    json_put_flag(out, "verifying", node->verifying);
    json_put_number(out, "epoch", node->epoch);
    json_put_number(out, "shards", node->shards);
    json_put_number(out, "partitions", node->partitions);
    json_put_number(out, "stored_bytes", node->stored_bytes);
    json_put_number(out, "requests", node->requests);
    json_put_string(out, "version", node->version);
    json_put_number(out, "format", node->format);
    json_close(out, '}');
}

static void write_cluster(struct api_job *job)
{
    const Wire__Cluster *cluster = api_response(job)->cluster;
    struct buffer *out = &job->out;
    json_put_flag(out, "healthy", cluster->healthy);
    json_put_flag(out, "standalone", cluster->standalone);
    json_put_number(out, "format", cluster->format);
    json_put_number(out, "epoch", cluster->epoch);
    json_put_seconds(out, "epoch_age", cluster->epoch_age_ms);
    json_put_number(out, "under_replicated", cluster->under_replicated);
    json_put_number(out, "shards", cluster->shards);
    json_put_number(out, "replicas", cluster->replicas);
    json_put_number(out, "queues", cluster->queues);
    json_put_flag(out, "changing", cluster->changing);
    json_put_number(out, "move_bytes_left", cluster->move_bytes_left);
    json_put_number(out, "move_bytes_per_second", cluster->move_bytes_per_second);
    put_sentences(out, "problems", cluster->problems, cluster->n_problems);
    put_sentences(out, "warnings", cluster->warnings, cluster->n_warnings);
    json_open(out, "nodes", '[');
    for (size_t i = 0; i < cluster->n_nodes; i++)
        put_node(out, cluster->nodes[i]);
    json_close(out, ']');
}

void api_show_cluster(struct api_job *job)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    api_ask(job, &(Wire__Request)REQUEST_OF(GET_CLUSTER, get_cluster, &empty), write_cluster);
}

/* ---- The ring */

static void put_shards(struct buffer *out, const struct snapshot *ring)
{
    const struct snapshot_plan *plan = &ring->plan;
    json_open(out, "shards", '[');
    for (uint32_t shard = 0; shard < plan->shards; shard++) {
        json_open(out, NULL, '[');
        for (uint32_t i = 0; i < plan->replicas; i++)
            json_put_string(out, NULL, plan->members[snapshot_replicas(ring, shard)[i]].id);
        json_close(out, ']');
    }
    json_close(out, ']');
    json_open(out, "positions", '[');
    char key[SNAPSHOT_SHARD_KEY_BYTES];
    for (uint32_t shard = 0; shard < plan->shards; shard++)
        json_put_number(out, NULL,
                        snapshot_position(plan, snapshot_shard_key(shard, key)) >> POSITION_SHIFT);
    json_close(out, ']');
}

static void put_ring(struct buffer *out, const struct snapshot *ring)
{
    const struct snapshot_plan *plan = &ring->plan;
    json_put_number(out, "epoch", plan->epoch);
    json_put_string(out, "seed", format_number(plan->seed).text);
    json_put_string(out, "hash", ring_hash_name(plan->hash));
    json_put_number(out, "vnodes", plan->vnodes);
    json_put_number(out, "replicas", plan->replicas);
    json_put_time(out, "activated_at", plan->activated_at_ms);
    json_open(out, "members", '[');
    for (size_t i = 0; i < plan->member_count; i++) {
        json_open(out, NULL, '{');
        json_put_string(out, "id", plan->members[i].id);
        json_put_string(out, "zone", plan->members[i].zone);
        json_put_number(out, "weight", plan->members[i].weight);
        json_close(out, '}');
    }
    json_close(out, ']');
    put_shards(out, ring);
}

static void write_rings(struct api_job *job)
{
    const struct node *node = job->core.gateway->sessions.node;
    const struct snapshot *current = node_current_ring(node), *former = node_former_ring(node);
    if (!current) {
        api_fail(job, API_UNAVAILABLE, "the cluster has no ring yet; start its other nodes");
        return;
    }
    put_ring(&job->out, current);
    if (!former) {
        json_put_null(&job->out, "former");
        return;
    }
    json_open(&job->out, "former", '{');
    put_ring(&job->out, former);
    json_close(&job->out, '}');
}

/* The call has the node check the caller's right. Only the node itself has the former ring. */
void api_show_ring(struct api_job *job)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    api_ask(job, &(Wire__Request)REQUEST_OF(GET_CLUSTER, get_cluster, &empty), write_rings);
}

/* ---- The caller */

void api_show_identity(struct api_job *job)
{
    struct slice queue = binary_slice(field_name(job, "queue"));
    struct slice group = binary_slice(field_name(job, "group"));
    const struct access_key *key = job->key;
    unsigned rights = key && !queue.size ? key->everywhere : access_rights(key, queue, group);
    if (key)
        json_put_string(&job->out, "key", key->id);
    else
        json_put_null(&job->out, "key");
    json_put_string(&job->out, "node", job->config->node_id);
    json_open(&job->out, "rights", '[');
    for (unsigned right = ACCESS_MONITOR; right <= ACCESS_ADMIN; right <<= 1)
        if (rights & right)
            json_put_string(&job->out, NULL, access_right_name(right));
    json_close(&job->out, ']');
}
