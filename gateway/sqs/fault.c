#include "gateway/sqs/fault.h"

#define SAME(name, status) \
    {                      \
        name, name, status \
    }
#define PREFIXED(name)                            \
    {                                             \
        name, "AWS.SimpleQueueService." name, 400 \
    }

struct fault_names fault_names(enum fault_code code)
{
    static const struct fault_names names[] = {
        [FAULT_ACCESS_DENIED] = {"AccessDeniedException", "AccessDenied", 403},
        [FAULT_INCOMPLETE_SIGNATURE] = SAME("IncompleteSignature", 400),
        [FAULT_INVALID_CLIENT_TOKEN_ID] = SAME("InvalidClientTokenId", 403),
        [FAULT_MISSING_AUTHENTICATION_TOKEN] = SAME("MissingAuthenticationToken", 403),
        [FAULT_REQUEST_EXPIRED] = SAME("RequestExpired", 400),
        [FAULT_SIGNATURE_DOES_NOT_MATCH] = SAME("SignatureDoesNotMatch", 403),

        [FAULT_INVALID_ACTION] = SAME("InvalidAction", 400),
        [FAULT_INVALID_ADDRESS] = SAME("InvalidAddress", 404),
        [FAULT_INVALID_PARAMETER_VALUE] = {"InvalidParameterValueException",
                                           "InvalidParameterValue", 400},
        [FAULT_MALFORMED_QUERY_STRING] = SAME("MalformedQueryString", 400),
        [FAULT_MISSING_ACTION] = SAME("MissingAction", 400),
        [FAULT_MISSING_PARAMETER] = {"MissingRequiredParameterException", "MissingParameter", 400},
        [FAULT_SERIALIZATION] = SAME("SerializationException", 400),
        [FAULT_UNSUPPORTED_OPERATION] = PREFIXED("UnsupportedOperation"),

        [FAULT_BATCH_ENTRY_IDS_NOT_DISTINCT] = PREFIXED("BatchEntryIdsNotDistinct"),
        [FAULT_BATCH_REQUEST_TOO_LONG] = PREFIXED("BatchRequestTooLong"),
        [FAULT_EMPTY_BATCH_REQUEST] = PREFIXED("EmptyBatchRequest"),
        [FAULT_INVALID_BATCH_ENTRY_ID] = PREFIXED("InvalidBatchEntryId"),
        [FAULT_TOO_MANY_ENTRIES] = PREFIXED("TooManyEntriesInBatchRequest"),

        [FAULT_INVALID_ATTRIBUTE_NAME] = SAME("InvalidAttributeName", 400),
        [FAULT_INVALID_ATTRIBUTE_VALUE] = SAME("InvalidAttributeValue", 400),
        [FAULT_INVALID_MESSAGE_CONTENTS] = SAME("InvalidMessageContents", 400),
        [FAULT_MESSAGE_NOT_INFLIGHT] = PREFIXED("MessageNotInflight"),
        [FAULT_OVER_LIMIT] = SAME("OverLimit", 403),
        [FAULT_QUEUE_DOES_NOT_EXIST] = {"QueueDoesNotExist",
                                        "AWS.SimpleQueueService.NonExistentQueue", 400},
        [FAULT_QUEUE_NAME_EXISTS] = {"QueueNameExists", "QueueAlreadyExists", 400},
        [FAULT_RECEIPT_HANDLE_IS_INVALID] = SAME("ReceiptHandleIsInvalid", 404),
        [FAULT_RESOURCE_NOT_FOUND] = SAME("ResourceNotFoundException", 404),

        [FAULT_INTERNAL] = SAME("InternalFailure", 500),
        [FAULT_SERVICE_UNAVAILABLE] = SAME("ServiceUnavailable", 503),
    };
    return names[code];
}

enum fault_code fault_of_status(shardq_status status)
{
    switch (status) {
    case SHARDQ_OK:
        return FAULT_NONE;
    case SHARDQ_OUTCOME_UNKNOWN:
    case SHARDQ_UNAVAILABLE:
    case SHARDQ_INTERRUPTED:
        return FAULT_SERVICE_UNAVAILABLE;
    case SHARDQ_INVALID:
    case SHARDQ_TOO_LARGE:
        return FAULT_INVALID_PARAMETER_VALUE;
    case SHARDQ_NO_QUEUE:
        return FAULT_QUEUE_DOES_NOT_EXIST;
    case SHARDQ_NO_GROUP:
    case SHARDQ_UNSUPPORTED:
        return FAULT_UNSUPPORTED_OPERATION;
    case SHARDQ_EXISTS:
        return FAULT_QUEUE_NAME_EXISTS;
    case SHARDQ_FULL:
        return FAULT_OVER_LIMIT;
    case SHARDQ_DENIED:
        return FAULT_ACCESS_DENIED;
    case SHARDQ_STALE:
        return FAULT_RECEIPT_HANDLE_IS_INVALID;
    default:
        return FAULT_INTERNAL;
    }
}
