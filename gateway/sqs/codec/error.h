/* The errors of the SQS API. Each has two names: JSON's type, and the older code of the Query
 * encoding, by which SDKs still choose their exceptions. */
#pragma once

#include "client/shardq.h"
#include "gateway/sqs/codec/text.h"

enum sqs_error_code {
    ERROR_NONE,

    ERROR_ACCESS_DENIED,
    ERROR_INCOMPLETE_SIGNATURE,
    ERROR_INVALID_CLIENT_TOKEN_ID,
    ERROR_MISSING_AUTHENTICATION_TOKEN,
    ERROR_REQUEST_EXPIRED,
    ERROR_SIGNATURE_DOES_NOT_MATCH,

    ERROR_INVALID_ACTION,
    ERROR_INVALID_ADDRESS,
    ERROR_INVALID_PARAMETER_VALUE,
    ERROR_MALFORMED_QUERY_STRING,
    ERROR_MISSING_ACTION,
    ERROR_MISSING_PARAMETER,
    ERROR_SERIALIZATION,
    ERROR_UNSUPPORTED_OPERATION,

    ERROR_BATCH_ENTRY_IDS_NOT_DISTINCT,
    ERROR_BATCH_REQUEST_TOO_LONG,
    ERROR_EMPTY_BATCH_REQUEST,
    ERROR_INVALID_BATCH_ENTRY_ID,
    ERROR_TOO_MANY_ENTRIES,

    ERROR_INVALID_ATTRIBUTE_NAME,
    ERROR_INVALID_ATTRIBUTE_VALUE,
    ERROR_INVALID_MESSAGE_CONTENTS,
    ERROR_OVER_LIMIT,
    ERROR_QUEUE_DOES_NOT_EXIST,
    ERROR_QUEUE_NAME_EXISTS,
    ERROR_RECEIPT_HANDLE_IS_INVALID,
    ERROR_RESOURCE_NOT_FOUND,

    ERROR_INTERNAL,
    ERROR_SERVICE_UNAVAILABLE,
};

struct error_names {
    const char *type;
    const char *code;
    int status; /* the HTTP status; below 500, the sender is to blame */
};

/* All zero is no error. */
struct sqs_error {
    enum sqs_error_code code;
    struct slice message;
};

/* Sets `*target`, with its message formatted into `arena`. It is false, so that a check can
 * return it. */
#define ERROR_SET(target, arena, code, ...) \
    error_set(target, (struct sqs_error){code, text_format(arena, __VA_ARGS__)})

static inline bool error_set(struct sqs_error *error, struct sqs_error to)
{
    *error = to;
    return false;
}

struct error_names error_names(enum sqs_error_code code);
/* The error that a native call with this status becomes. */
enum sqs_error_code error_of_status(shardq_status status);
