/* What the broker's operations share while they run one request. */
#ifndef SHARDQ_BROKER_TASK_H
#define SHARDQ_BROKER_TASK_H

#include "base/vector.h"
#include "broker/record.h"

struct task {
    struct store_txn *txn;
    struct arena *arena;
    const Wire__BrokerRequest *request;
    uint64_t log_id;
    struct record record;
    bool lacks_room;
    bool added_blocks;
    bool store_damaged;

    Wire__BrokerReply reply;
    VECTOR(ProtobufCBinaryData) blocks;
    VECTOR(uint64_t) bounds;
};

/* Each gives false if the request could not be carried out. */
bool task_append(struct task *task);
bool task_trim(struct task *task);
bool task_shed(struct task *task);
bool task_drop(struct task *task);
bool task_read(struct task *task);
bool task_audit(struct task *task);

#endif
