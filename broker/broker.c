/* Runs one request. It must name this store's id and pass the partition's seal before its
 * operation runs, and what it changes in the partition's record is saved in the same transaction.
 */
#include "broker/broker.h"

#include "broker/task.h"
#include "proto/binary.h"

enum {
    UNRECORDED_WRITES = 1 << 30 /* more than a store makes between two records of its count */
};

bool broker_format(struct store_txn *txn, uint64_t store_id)
{
    INVARIANT(store_id != 0);
    Wire__BrokerRecord head = WIRE__BROKER_RECORD__INIT;
    head.format = STORE_FORMAT;
    head.store_id = store_id;
    return record_put(txn, 0, &head);
}

enum broker_identity broker_identify(struct store_txn *txn, uint64_t *store_id)
{
    const uint8_t lowest = 0;
    struct store_item item;
    if (txn->ceiling(txn, (struct slice){&lowest, 1}, &item) == STORE_NONE)
        return BROKER_EMPTY;
    struct arena arena = {0};
    const Wire__BrokerRecord *head = record_head(txn, &arena);
    enum broker_identity identity = BROKER_DAMAGED;
    if (head) {
        identity = head->format > STORE_FORMAT ? BROKER_NEWER : BROKER_KNOWN;
        *store_id = head->store_id;
    }
    arena_free(&arena);
    return identity;
}

uint32_t broker_stored_format(struct store_txn *txn)
{
    struct arena arena = {0};
    const Wire__BrokerRecord *head = record_head(txn, &arena);
    uint32_t format = head ? head->format : 0;
    arena_free(&arena);
    return format;
}

/* The seal is the highest (term, epoch) that has written to the partition, and is its fencing
 * token. Any request from an earlier term is refused, and so is a write from an earlier epoch. A
 * write from a later term or epoch raises the seal. A read never does, as it runs in a read
 * transaction. */
static Wire__BrokerReply__Result check_seal(struct broker_task *task, bool writes)
{
    const Wire__BrokerRequest *request = task->request;
    struct broker_record *record = &task->record;
    task->reply.sealed_term = record->term;
    if (request->term < record->term)
        return WIRE__BROKER_REPLY__RESULT__SEALED;
    bool same_term = request->term == record->term;
    bool current = same_term && request->epoch == record->epoch;

    /* An audit counts only if the seal already refuses earlier epochs. Otherwise a late delete from
     * one of them could remove what the audit has just found. */
    if (request->op == WIRE__BROKER_REQUEST__OP__AUDIT && !current)
        return WIRE__BROKER_REPLY__RESULT__FAILED;
    if (!writes || current)
        return WIRE__BROKER_REPLY__RESULT__OK;
    if (same_term && request->epoch < record->epoch)
        return WIRE__BROKER_REPLY__RESULT__SEALED;
    record->term = request->term;
    record->epoch = request->epoch;
    record->changed = true;
    return WIRE__BROKER_REPLY__RESULT__OK;
}

static bool run_operation(struct broker_task *task)
{
    switch (task->request->op) {
    case WIRE__BROKER_REQUEST__OP__SEAL:
        task->reply.n_logs = LOG_KINDS;
        task->reply.logs = record_ends(&task->record, task->arena);
        return true;
    case WIRE__BROKER_REQUEST__OP__APPEND:
    case WIRE__BROKER_REQUEST__OP__COPY:
        return task_append(task);
    case WIRE__BROKER_REQUEST__OP__TRIM:
        return task_trim(task);
    case WIRE__BROKER_REQUEST__OP__SHED:
        return task_shed(task);
    case WIRE__BROKER_REQUEST__OP__REWRITE:
        return task_rewrite(task);
    case WIRE__BROKER_REQUEST__OP__DROP:
        return task_drop(task);
    case WIRE__BROKER_REQUEST__OP__READ:
        return task_read(task);
    case WIRE__BROKER_REQUEST__OP__CONFIRM:
        return true;
    case WIRE__BROKER_REQUEST__OP__AUDIT:
        return task_audit(task);
    case WIRE__BROKER_REQUEST__OP__EVICT:
        return task_evict(task);
    default:
        return false;
    }
}

/* Adds to the store's count of writes, which shows a store that was restored from an old copy. The
 * count only grows, whatever is deleted or compacted, so an old copy has a lower one than the node
 * has told others of. */
static bool count_writes(struct broker_task *task, uint64_t count)
{
    Wire__BrokerRecord *head = record_head(task->txn, task->arena);
    if (!head)
        return false;
    task->reply.store_writes = head->writes += count;
    return record_put(task->txn, 0, head);
}

/* Checks, as the node starts, that the store has made all the writes that others have heard of. A
 * refusal counts no write, or an old copy could catch up by being started again and again. If the
 * operator accepts the old copy, its count jumps past any that a peer can remember. */
static Wire__BrokerReply__Result start(struct broker_task *task)
{
    const Wire__BrokerRecord *head = record_head(task->txn, task->arena);
    const Wire__BrokerRequest *request = task->request;
    if (head && head->writes < request->known_writes && !request->accept_old_copy)
        return WIRE__BROKER_REPLY__RESULT__WRONG_STORE;
    uint64_t missed =
        head && head->writes < request->known_writes ? request->known_writes - head->writes : 0;
    task->store_damaged =
        !count_writes(task, request->accept_old_copy ? missed + UNRECORDED_WRITES : 1);
    return task->store_damaged ? WIRE__BROKER_REPLY__RESULT__FAILED
                               : WIRE__BROKER_REPLY__RESULT__OK;
}

static Wire__BrokerReply__Result run(struct broker_task *task, bool writes)
{
    const Wire__BrokerRequest *request = task->request;
    if (request->op == WIRE__BROKER_REQUEST__OP__START && writes)
        return start(task);
    if (request->partition == 0 || request->partition > INT64_MAX || request->log >= LOG_KINDS)
        return WIRE__BROKER_REPLY__RESULT__FAILED;
    const Wire__BrokerRecord *head = record_head(task->txn, task->arena);
    if (!head || !record_load(&task->record, task->txn, task->arena, request->partition)) {
        task->store_damaged = true;
        return WIRE__BROKER_REPLY__RESULT__FAILED;
    }
    if (request->store_id != head->store_id)
        return WIRE__BROKER_REPLY__RESULT__WRONG_STORE;
    Wire__BrokerReply__Result result = check_seal(task, writes);
    if (result != WIRE__BROKER_REPLY__RESULT__OK)
        return result;

    /* The commit point is stored in the same transaction as any delete. Otherwise a takeover could
     * take an entry that was deleted for one that this broker never had. */
    if (writes)
        record_commit(&task->record, request->log, request->commit);
    INVARIANT(request->term >= task->record.term);
    INVARIANT(!writes ||
              (request->term == task->record.term && request->epoch == task->record.epoch));
    bool done = run_operation(task);
    INVARIANT(writes || !(task->record.changed || task->added_blocks));
    if (!record_save(&task->record, task->txn, task->arena) ||
        ((task->record.changed || task->added_blocks) && !count_writes(task, 1))) {
        task->store_damaged = true;
        done = false;
    }
    return done ? WIRE__BROKER_REPLY__RESULT__OK : WIRE__BROKER_REPLY__RESULT__FAILED;
}

void broker_run(struct broker_job *job, struct store_txn *txn)
{
    const Wire__BrokerRequest *request = job->request;
    INVARIANT(request);
    struct broker_task task = {
        .txn = txn,
        .arena = &job->arena,
        .request = request,
        .log_id = log_id_of(request->partition, request->log),
        .blocks_checked = job->local,
        .lacks_room = job->lacks_room,
        .reply = WIRE__BROKER_REPLY__INIT,
    };
    Wire__BrokerReply *reply = &task.reply;
    reply->result = run(&task, job->writes);
    reply->op = request->op;
    reply->ticket = request->ticket;
    reply->partition = request->partition;
    reply->term = request->term;
    reply->epoch = request->epoch;
    reply->log = request->log;
    for (size_t i = 0; i < request->n_blocks; i++)
        reply->block_bytes += request->blocks[i].len;
    for (size_t i = 0; job->local && i < task.blocks.count; i++)
        VECTOR_PUSH(&job->blocks, payload_copy(binary_slice(task.blocks.items[i])));
    reply->n_blocks = job->local ? 0 : task.blocks.count;
    reply->blocks = task.blocks.items;
    reply->n_bounds = task.bounds.count;
    reply->bounds = task.bounds.items;

    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_BROKER_REPLY;
    frame.broker_reply = reply;
    job->reply = memory_must(frame_encode(&frame.base));
    job->store_damaged = task.store_damaged;
    job->store_writes = reply->store_writes;

    record_free(&task.record);
    VECTOR_FREE(&task.blocks);
    VECTOR_FREE(&task.bounds);
    arena_free(&job->arena);
    job->request = NULL;
}

void broker_job_free(struct broker_job *job)
{
    arena_free(&job->arena);
    free(job->reply);
    payloads_release(&job->blocks);
    free(job);
}
