/* `shardq upgrade finalize`, which raises the cluster's format. proto/formats.h has the rule, and
 * dispatch.c refuses the requests that need a later format. */
#include "cluster/requests/handlers.h"

#include "base/text.h"

enum {
    NAMED_NODES = 5
};

uint32_t formats_common(const struct peers *peers)
{
    uint32_t common = FORMAT_NEWEST;
    EACH_PEER (peer, peers)
        if (peer_is_member(peer))
            common = (uint32_t)lesser(common, format_named(peer->record->format));
    return common;
}

static void refuse_for_old_members(struct node *node, struct request *request)
{
    struct buffer names = {0};
    size_t count = 0;
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && format_named(peer->record->format) < FORMAT_NEWEST &&
            ++count <= NAMED_NODES)
            append_format(&names, "%s%s", count > 1 ? ", " : "", peer->link.id);
    if (count > NAMED_NODES)
        append_format(&names, " and %zu more", count - NAMED_NODES);
    request_fail(request, WIRE__STATUS__INVALID,
                 "these nodes cannot read format %d: %.*s; upgrade or remove them first",
                 FORMAT_NEWEST, (int)names.size, (const char *)names.data);
    buffer_free(&names);
}

/* The swap fails if a member has gone back to an earlier shardq since the catalog was listed. It
 * has room for only so many members, and cannot name a node that is yet to join. Such a node does
 * no harm: it stops as soon as it sees the cluster's record. */
void formats_finalize(struct node *node, struct request *request)
{
    if (node->catalog.cluster->format == FORMAT_NEWEST) {
        request_answer(request, &(Wire__Response)WIRE__RESPONSE__INIT);
        return;
    }
    if (formats_common(&node->peers) < FORMAT_NEWEST) {
        refuse_for_old_members(node, request);
        return;
    }
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    cluster.format = FORMAT_NEWEST;
    struct txn *txn = txn_swap_cluster(&node->catalog, TXN_WRITE, &cluster);
    EACH_PEER (peer, &node->peers)
        if (peer_is_member(peer) && txn->checks.count < METADATA_MAX_ITEMS)
            txn_check(txn, key_of_node(peer->link.id), peer->revision);
    txn_send_for(&node->metadata, txn, request);
}
