/* The format gate, and `shardq upgrade finalize`, which opens it. proto/formats.h has the rule. */
#include "cluster/state.h"

#include "base/text.h"

enum {
    NAMED_NODES = 5
};

static uint32_t format_of(const struct peer *peer)
{
    return format_named(peer->record->format);
}

uint32_t formats_common(const struct node *node)
{
    uint32_t common = FORMAT_NEWEST;
    VECTOR_EACH (peer, &node->peers)
        if (peer_is_member(*peer))
            common = (uint32_t)lesser(common, format_of(*peer));
    return common;
}

bool formats_admit(struct node *node, struct request *request, uint32_t needed, const char *feature)
{
    if (node->cluster->format >= needed)
        return true;
    request_fail(node, request, WIRE__STATUS__UNSUPPORTED,
                 "%s needs format %u, and the cluster uses format %u; upgrade every node, and run "
                 "`shardq upgrade finalize`",
                 feature, needed, node->cluster->format);
    return false;
}

static void refuse_for_old_members(struct node *node, struct request *request)
{
    struct buffer names = {0};
    size_t count = 0;
    VECTOR_EACH (peer, &node->peers)
        if (peer_is_member(*peer) && format_of(*peer) < FORMAT_NEWEST && ++count <= NAMED_NODES)
            append_format(&names, "%s%s", count > 1 ? ", " : "", (*peer)->link.id);
    if (count > NAMED_NODES)
        append_format(&names, " and %zu more", count - NAMED_NODES);
    request_fail(node, request, WIRE__STATUS__INVALID,
                 "these nodes cannot read format %d: %.*s; upgrade or remove them first",
                 FORMAT_NEWEST, (int)names.size, (const char *)names.data);
    buffer_free(&names);
}

/* The swap fails if a member has gone back to an earlier shardq since the catalog was listed. It
 * has room for only so many members, and cannot name a node that is yet to join. Such a node does
 * no harm: it stops as soon as it sees the cluster's record. */
void formats_finalize(struct node *node, struct request *request)
{
    if (node->cluster->format == FORMAT_NEWEST) {
        request_answer(node, request, &(Wire__Response)WIRE__RESPONSE__INIT);
        return;
    }
    if (formats_common(node) < FORMAT_NEWEST) {
        refuse_for_old_members(node, request);
        return;
    }
    Wire__ClusterRecord cluster = *node->cluster;
    cluster.format = FORMAT_NEWEST;
    struct query *query = planner_swap(node, QUERY_WRITE, &cluster);
    VECTOR_EACH (peer, &node->peers)
        if (peer_is_member(*peer) && query->checks.count < METADATA_MAX_ITEMS)
            query_check(query, key_of_node((*peer)->link.id), (*peer)->revision);
    query->request = request;
    query_send(node, query);
}
