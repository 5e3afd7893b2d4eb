/* A store that passes requests to etcd, and believes its answers only while they continue the
 * history that this node has seen.
 *
 * Every request also reads the cluster's record and the loss mark, and every swap is conditional on
 * both. An answer that contradicts the history is never passed on: the request is made again,
 * through Raft, since a paused member can give a stale read. If the second answer contradicts it
 * too, etcd has lost records. From then on every request fails until the process ends, because the
 * segments that etcd names could skip acknowledged messages, and only the loss mark is written.
 *
 * The guard also audits etcd by itself, every few seconds and after each gap in the watch: it has
 * the keys counted, and tries a swap that writes nothing. So neither a loss nor a refusal of writes
 * waits for a request to reveal it. */
#pragma once

#include "metadata/copy/history.h"

/* `copied` is only borrowed, and is as for history_init(). */
struct metadata *loss_guard_open(struct event_base *base, const struct metadata_etcd_config *config,
                                 uint64_t cluster_id, const struct copied_record *copied,
                                 const struct metadata_listener *listener,
                                 struct metadata_error *error);

const struct history *loss_guard_history(const struct metadata *store);

/* Why etcd takes no writes although it answers reads, or NULL. */
const char *loss_guard_write_refusal(const struct metadata *store);
