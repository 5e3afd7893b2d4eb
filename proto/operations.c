#include "proto/operations.h"

#include "proto/formats.h"

#define OP(name, scope_name, ...) \
    [WIRE__REQUEST__OP_##name] = {.scope = SCOPE_##scope_name, .rights = __VA_ARGS__}
#define RESULT(name) .result = WIRE__RESPONSE__RESULT_##name

/* A row has the operation's name, its scope and its rights, and then any other properties. */
static const struct operation operations[] = {
    OP(HELLO, HANDSHAKE, 0),
    OP(PROVE, HANDSHAKE, 0),
    OP(PING, NODE, 0),
    OP(LIST_QUEUES, NODE, 0, RESULT(QUEUES)),

    OP(GET_CLUSTER, CLUSTER, ACCESS_MONITOR, RESULT(CLUSTER)),
    OP(GET_RING, CLUSTER, ACCESS_MONITOR, RESULT(RING)),
    OP(CHANGE_CLUSTER, CLUSTER, ACCESS_ADMIN, .mutates = true),

    /* A look-up that may create its queue needs the right to produce, and is safe to repeat. */
    OP(LOOKUP, NAMED_QUEUE, ACCESS_MONITOR, RESULT(QUEUE)),
    OP(CREATE_QUEUE, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, RESULT(QUEUE)),
    OP(UPDATE_QUEUE, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .awaits_owners = true,
       RESULT(QUEUE)),
    OP(DELETE_QUEUE, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .awaits_owners = true),
    /* Kafka's consumers make their group by joining it. */
    OP(CREATE_GROUP, NAMED_QUEUE, ACCESS_CONSUME, .mutates = true, .awaits_owners = true,
       RESULT(QUEUE)),
    OP(DELETE_GROUP, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .awaits_owners = true,
       RESULT(QUEUE)),
    OP(PAUSE_GROUP, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .awaits_owners = true,
       .format = FORMAT_OF_PAUSED_GROUPS, RESULT(QUEUE)),
    OP(PUT_COPY, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .format = FORMAT_OF_MIRRORS,
       RESULT(QUEUE)),
    OP(PROMOTE, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, .awaits_owners = true,
       .format = FORMAT_OF_MIRRORS, RESULT(QUEUE)),
    OP(IMPORT_QUEUE, NAMED_QUEUE, ACCESS_ADMIN, .mutates = true, RESULT(QUEUE)),

    OP(OPEN_SESSION, PARTITION, ACCESS_PRODUCE | ACCESS_CONSUME, .groupless = true,
       RESULT(SESSION)),
    OP(CLOSE_SESSION, PARTITION, ACCESS_PRODUCE | ACCESS_CONSUME, .groupless = true,
       .mutates = true),
    OP(ENQUEUE, PARTITION, ACCESS_PRODUCE, .numbered = true, .mutates = true, .appends = true,
       RESULT(ENQUEUED)),
    OP(TAKE, PARTITION, ACCESS_CONSUME, .numbered = true, .mutates = true, RESULT(MESSAGES)),
    OP(AWAIT, PARTITION, ACCESS_CONSUME, RESULT(COUNT)),
    OP(PEEK, PARTITION, ACCESS_CONSUME, RESULT(MESSAGES)),
    OP(SETTLE, PARTITION, ACCESS_CONSUME, .mutates = true, RESULT(SETTLED)),
    OP(DESCRIBE, PARTITION, ACCESS_MONITOR, RESULT(PARTITION)),
    /* The list shows users' keys, so the right to monitor is not enough. */
    OP(LIST_BLOCKED, PARTITION, ACCESS_CONSUME, RESULT(BLOCKED)),
    OP(PURGE, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true, RESULT(COUNT)),
    OP(SKIP, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true, RESULT(COUNT)),
    OP(SEEK, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true, RESULT(COUNT)),
    /* A redrive also needs the right to produce to each queue that it sends to. */
    OP(REDRIVE, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true, RESULT(COUNT)),
    OP(TRANSFER, PARTITION, 0, .mutates = true, .appends = true),
    /* What an export leaves behind ends by itself, so it does not count as a change. */
    OP(EXPORT_PARTITION, PARTITION, ACCESS_ADMIN, .streamed = true),
    OP(IMPORT_PARTITION, PARTITION, ACCESS_ADMIN, .mutates = true, .appends = true,
       .streamed = true, RESULT(COUNT)),
    OP(ACCEPT_LOSS, PARTITION, ACCESS_ADMIN, .mutates = true, .format = FORMAT_OF_ACCEPTED_LOSS,
       RESULT(COUNT)),
    /* Kafka's fetch names no group. A read changes nothing, and shows only what a commit in the
     * key's own group could bring back. */
    OP(READ, PARTITION, ACCESS_CONSUME, .groupless = true, .format = FORMAT_OF_LOGS,
       RESULT(MESSAGES)),
    OP(PRODUCE, PARTITION, ACCESS_PRODUCE, .mutates = true, .appends = true,
       .format = FORMAT_OF_LOGS, RESULT(PRODUCED)),
    OP(COMMIT, PARTITION, ACCESS_CONSUME, .numbered = true, .mutates = true,
       .format = FORMAT_OF_LOGS, RESULT(COUNT)),
    OP(FIND, PARTITION, ACCESS_CONSUME, .format = FORMAT_OF_SELECTORS, RESULT(MESSAGES)),
    OP(SKIP_SELECTED, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true,
       .format = FORMAT_OF_SELECTORS, RESULT(COUNT)),
    OP(REDRIVE_SELECTED, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true,
       .format = FORMAT_OF_SELECTORS, RESULT(COUNT)),
    /* A mirror learns the outcome of these two by asking where the copy stands. */
    OP(FOLLOW, PARTITION, ACCESS_ADMIN, .streamed = true, .format = FORMAT_OF_MIRRORS,
       RESULT(FEED)),
    OP(APPLY, PARTITION, ACCESS_ADMIN, .mutates = true, .appends = true, .streamed = true,
       .format = FORMAT_OF_MIRRORS, RESULT(COPY)),
    OP(UNMIRROR, PARTITION, ACCESS_ADMIN, .numbered = true, .mutates = true,
       .format = FORMAT_OF_MIRRORS, RESULT(COUNT)),
};

const struct operation *operation_of(Wire__Request__OpCase op)
{
    bool listed = (size_t)op < sizeof(operations) / sizeof(*operations);
    return &operations[listed ? op : WIRE__REQUEST__OP__NOT_SET];
}

bool operation_is_administrative(const Wire__Request *request)
{
    const struct operation *operation = operation_of(request->op_case);
    if (request->op_case == WIRE__REQUEST__OP_LOOKUP)
        return request->lookup->create;
    /* No message of an export can be read before its cut. */
    if (request->op_case == WIRE__REQUEST__OP_EXPORT_PARTITION)
        return request->export_partition->step == WIRE__EXPORT__STEP__CUT;
    if (request->op_case == WIRE__REQUEST__OP_FOLLOW)
        return request->follow->step == WIRE__FOLLOW__STEP__BEGIN;
    /* A copy that exists only follows its source, whose own log has those changes. */
    if (request->op_case == WIRE__REQUEST__OP_PUT_COPY)
        return !request->put_copy->id || request->put_copy->source_deleted;
    return !operation->streamed && (operation->rights == ACCESS_ADMIN ||
                                    (operation->mutates && operation->scope != SCOPE_PARTITION));
}

ProtobufCBinaryData operation_group_name(const Wire__Request *request)
{
    switch (request->op_case) {
    case WIRE__REQUEST__OP_CREATE_GROUP:
    case WIRE__REQUEST__OP_DELETE_GROUP:
        return request->create_group->group;
    case WIRE__REQUEST__OP_PAUSE_GROUP:
        return request->pause_group->group;
    case WIRE__REQUEST__OP_SETTLE:
        return (ProtobufCBinaryData){0};
    default:
        return operation_of(request->op_case)->scope == SCOPE_PARTITION ? request->group
                                                                        : (ProtobufCBinaryData){0};
    }
}

ProtobufCBinaryData operation_queue_name(const Wire__Request *request)
{
    switch (request->op_case) {
    case WIRE__REQUEST__OP_LOOKUP:
        return request->lookup->name;
    case WIRE__REQUEST__OP_CREATE_QUEUE:
    case WIRE__REQUEST__OP_UPDATE_QUEUE:
        return request->create_queue->name;
    case WIRE__REQUEST__OP_DELETE_QUEUE:
        return request->delete_queue->name;
    case WIRE__REQUEST__OP_CREATE_GROUP:
    case WIRE__REQUEST__OP_DELETE_GROUP:
        return request->create_group->queue;
    case WIRE__REQUEST__OP_PAUSE_GROUP:
        return request->pause_group->queue;
    case WIRE__REQUEST__OP_PROMOTE:
        return request->promote->name;
    case WIRE__REQUEST__OP_PUT_COPY:
        if (request->put_copy->source)
            return request->put_copy->source->name;
        break;
    case WIRE__REQUEST__OP_IMPORT_QUEUE:
        if (request->import_queue->queue)
            return request->import_queue->queue->name;
        break;
    default:
        break;
    }
    return (ProtobufCBinaryData){0};
}
