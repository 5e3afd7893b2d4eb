/* What the broker's operations share while they run one request. An operation starts with the seal
 * checked and the record loaded, and fills in the reply. broker.c saves the record afterwards. */
#pragma once

#include "base/invariant.h"
#include "base/vector.h"
#include "broker/record.h"

struct broker_task {
    struct store_txn *txn;
    struct arena *arena;
    const Wire__BrokerRequest *request;
    uint64_t log_id;
    struct broker_record record;
    bool blocks_checked;
    bool lacks_room;
    bool added_blocks;
    bool store_damaged;

    Wire__BrokerReply reply;
    VECTOR(ProtobufCBinaryData) blocks;
    VECTOR(uint64_t) bounds;
};

/* Each gives false if the request could not be carried out. */
bool task_append(struct broker_task *task);
bool task_trim(struct broker_task *task);
bool task_shed(struct broker_task *task);
bool task_rewrite(struct broker_task *task);
bool task_drop(struct broker_task *task);
bool task_read(struct broker_task *task);
bool task_audit(struct broker_task *task);
bool task_evict(struct broker_task *task);
