/* The errors of the SQS API. Each has two names: JSON's type, and the older code of the Query
 * encoding, by which SDKs still choose their exceptions. */
#ifndef SHARDQ_GATEWAY_SQS_FAULT_H
#define SHARDQ_GATEWAY_SQS_FAULT_H

#include "client/shardq.h"
#include "gateway/sqs/text.h"

enum fault_code {
    FAULT_NONE,

    FAULT_ACCESS_DENIED,
    FAULT_INCOMPLETE_SIGNATURE,
    FAULT_INVALID_CLIENT_TOKEN_ID,
    FAULT_MISSING_AUTHENTICATION_TOKEN,
    FAULT_REQUEST_EXPIRED,
    FAULT_SIGNATURE_DOES_NOT_MATCH,

    FAULT_INVALID_ACTION,
    FAULT_INVALID_ADDRESS,
    FAULT_INVALID_PARAMETER_VALUE,
    FAULT_MALFORMED_QUERY_STRING,
    FAULT_MISSING_ACTION,
    FAULT_MISSING_PARAMETER,
    FAULT_SERIALIZATION,
    FAULT_UNSUPPORTED_OPERATION,

    FAULT_BATCH_ENTRY_IDS_NOT_DISTINCT,
    FAULT_BATCH_REQUEST_TOO_LONG,
    FAULT_EMPTY_BATCH_REQUEST,
    FAULT_INVALID_BATCH_ENTRY_ID,
    FAULT_TOO_MANY_ENTRIES,

    FAULT_INVALID_ATTRIBUTE_NAME,
    FAULT_INVALID_ATTRIBUTE_VALUE,
    FAULT_INVALID_MESSAGE_CONTENTS,
    FAULT_MESSAGE_NOT_INFLIGHT,
    FAULT_OVER_LIMIT,
    FAULT_QUEUE_DOES_NOT_EXIST,
    FAULT_QUEUE_NAME_EXISTS,
    FAULT_RECEIPT_HANDLE_IS_INVALID,
    FAULT_RESOURCE_NOT_FOUND,

    FAULT_INTERNAL,
    FAULT_SERVICE_UNAVAILABLE,
};

struct fault_names {
    const char *type;
    const char *code;
    int status; /* HTTP's. Below 500, the sender is at fault. */
};

/* All zero is no fault. */
struct fault {
    enum fault_code code;
    struct slice message;
};

/* Sets `*target`, with its message formatted into `arena`. It is false, for a check to return. */
#define FAULT_SET(target, arena, code, ...) \
    fault_set(target, (struct fault){code, text_format(arena, __VA_ARGS__)})

static inline bool fault_set(struct fault *fault, struct fault to)
{
    *fault = to;
    return false;
}

struct fault_names fault_names(enum fault_code code);
/* What a failed native call comes to. */
enum fault_code fault_of_status(shardq_status status);

#endif
