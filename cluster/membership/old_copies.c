/* Recognising a store that has gone back in time: an old copy of a data folder, a snapshot of its
 * disk, or the twin of a running node. Such a store has the right id and passes every checksum, yet
 * it would tell a takeover that it never had entries which it has acknowledged, and the takeover
 * would cut them off. So it is treated as a wiped disk: the node stops as NODE_OUTDATED, and starts
 * again on an empty store.
 *
 * A store counts its writes, and a node tells others only of counts that are on its disk. So a
 * store is an old copy if anyone has heard of a higher count than it has. There are two witnesses.
 *
 * The peers hear the count in every request, acknowledgement and heartbeat. A peer that has heard a
 * higher count does not use the node, and answers it only to say so.
 *
 * The metadata store remembers when all the peers have restarted. A start counts as a write, and is
 * recorded together with the node's new incarnation. The count is recorded again when the node
 * stops, by its peers when it goes down, and once a minute while it runs. */
#include "cluster/state.h"

enum {
    RECORD_EVERY_MS = 60 * 1000
};

void old_copies_write(const struct catalog *catalog, struct txn *txn, const struct peer *peer)
{
    Wire__StoreRecord record = WIRE__STORE_RECORD__INIT;
    record.writes = peer->store.writes;
    txn_check(txn, key_of_store(peer->store.id), catalog_store(catalog, peer->store.id).revision);
    txn_write(txn, key_of_store(peer->store.id), &record.base);
}

void old_copies_found(struct node_env *env, const struct peer *witness)
{
    snprintf(
        env->problem, sizeof(env->problem),
        "the store lacks writes that this node has acknowledged, as %s%s knows: the data folder "
        "is an old copy, or its disk does not honour fsync. It counts as a wiped disk. If no "
        "other node has the data, see --accept-old-copy in the manual.",
        witness ? "node " : "etcd", witness ? witness->link.id : "");
    env->phase = NODE_OUTDATED;
}

/* A new process is judged by the count that it started with. A process that this node knows is
 * judged only by its replies, as only those arrive in the order in which they were sent. That finds
 * a virtual machine whose memory was put back together with its disk. */
static bool has_gone_back(const struct peer *peer, const Wire__Report *report, bool is_reply)
{
    if (!report->store_id || report->store_id != peer->store.id ||
        report->incarnation < peer->store.incarnation)
        return false;
    if (report->incarnation > peer->store.incarnation)
        return report->writes_at_start < peer->store.writes;
    return is_reply && report->writes < peer->store.writes_replied;
}

void old_copies_hear(struct peer *peer, uint64_t writes, bool is_reply)
{
    peer->store.writes = greater(peer->store.writes, writes);
    if (is_reply)
        peer->store.writes_replied = greater(peer->store.writes_replied, writes);
}

static void hear_report(struct peer *peer, const Wire__Report *report, bool is_reply)
{
    if (report->incarnation > peer->store.incarnation) {
        peer->store.id = report->store_id;
        peer->store.incarnation = report->incarnation;
        peer->store.writes = peer->store.writes_replied = 0;
        peer->outdated_logged = false;
    }
    if (report->incarnation == peer->store.incarnation)
        old_copies_hear(peer, report->writes, is_reply);
}

bool old_copies_admit(struct node_env *env, struct peer *peer, const Wire__Report *report,
                      uint64_t connection)
{
    bool is_reply = connection == peer->connection;
    if (!has_gone_back(peer, report, is_reply)) {
        hear_report(peer, report, is_reply);
        return true;
    }
    if (!peer->outdated_logged)
        env_log(env, NODE_WARNING,
                "node %s runs on an old copy of its store, and is not used until it has a new one",
                peer->link.id);
    peer->outdated_logged = true;
    env_send(env, connection, &PEER_FRAME(OUTDATED, outdated, false).base);
    return false;
}

static bool unrecorded(const struct node *node, const struct peer *peer)
{
    return peer->store.id &&
           peer->store.writes > catalog_store(&node->catalog, peer->store.id).writes;
}

/* Records one store's count at a time: that of a peer that is down, or else this node's own when
 * that is due. */
void old_copies_step(struct node *node)
{
    if (node->env.config.standalone || node->old_copies.recording || node->metadata.down)
        return;
    const struct peer *due = NULL;
    EACH_PEER (peer, &node->peers)
        if (!peer->link.up && unrecorded(node, peer))
            due = peer;
    if (!due && node->old_copies.record_own_at_ms <= node->env.now.steady_ms) {
        if (node->old_copies.record_own_at_ms && unrecorded(node, node->peers.self))
            due = node->peers.self;
        node->old_copies.record_own_at_ms = node->env.now.steady_ms + RECORD_EVERY_MS;
    }
    if (!due)
        return;
    struct txn *txn = txn_create(TXN_STORE, METADATA_SWAP);
    old_copies_write(&node->catalog, txn, due);
    node->old_copies.recording = true;
    txn_send(&node->metadata, txn);
}
