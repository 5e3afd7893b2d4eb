#include "gateway/sqs/codec/error.h"

/* These fill a row whose Query code follows from its JSON type. */
#define SAME(name, status) name, name, status
#define PREFIXED(name) name, "AWS.SimpleQueueService." name, 400

struct error_names error_names(enum sqs_error_code code)
{
    static const struct error_names names[] = {
        [ERROR_ACCESS_DENIED] = {"AccessDeniedException", "AccessDenied", 403},
        [ERROR_INCOMPLETE_SIGNATURE] = {SAME("IncompleteSignature", 400)},
        [ERROR_INVALID_CLIENT_TOKEN_ID] = {SAME("InvalidClientTokenId", 403)},
        [ERROR_MISSING_AUTHENTICATION_TOKEN] = {SAME("MissingAuthenticationToken", 403)},
        [ERROR_REQUEST_EXPIRED] = {SAME("RequestExpired", 400)},
        [ERROR_SIGNATURE_DOES_NOT_MATCH] = {SAME("SignatureDoesNotMatch", 403)},

        [ERROR_INVALID_ACTION] = {SAME("InvalidAction", 400)},
        [ERROR_INVALID_ADDRESS] = {SAME("InvalidAddress", 404)},
        [ERROR_INVALID_PARAMETER_VALUE] = {"InvalidParameterValueException",
                                           "InvalidParameterValue", 400},
        [ERROR_MALFORMED_QUERY_STRING] = {SAME("MalformedQueryString", 400)},
        [ERROR_MISSING_ACTION] = {SAME("MissingAction", 400)},
        [ERROR_MISSING_PARAMETER] = {"MissingRequiredParameterException", "MissingParameter", 400},
        [ERROR_SERIALIZATION] = {SAME("SerializationException", 400)},
        [ERROR_UNSUPPORTED_OPERATION] = {PREFIXED("UnsupportedOperation")},

        [ERROR_BATCH_ENTRY_IDS_NOT_DISTINCT] = {PREFIXED("BatchEntryIdsNotDistinct")},
        [ERROR_BATCH_REQUEST_TOO_LONG] = {PREFIXED("BatchRequestTooLong")},
        [ERROR_EMPTY_BATCH_REQUEST] = {PREFIXED("EmptyBatchRequest")},
        [ERROR_INVALID_BATCH_ENTRY_ID] = {PREFIXED("InvalidBatchEntryId")},
        [ERROR_TOO_MANY_ENTRIES] = {PREFIXED("TooManyEntriesInBatchRequest")},

        [ERROR_INVALID_ATTRIBUTE_NAME] = {SAME("InvalidAttributeName", 400)},
        [ERROR_INVALID_ATTRIBUTE_VALUE] = {SAME("InvalidAttributeValue", 400)},
        [ERROR_INVALID_MESSAGE_CONTENTS] = {SAME("InvalidMessageContents", 400)},
        [ERROR_OVER_LIMIT] = {SAME("OverLimit", 403)},
        [ERROR_QUEUE_DOES_NOT_EXIST] = {"QueueDoesNotExist",
                                        "AWS.SimpleQueueService.NonExistentQueue", 400},
        [ERROR_QUEUE_NAME_EXISTS] = {"QueueNameExists", "QueueAlreadyExists", 400},
        [ERROR_RECEIPT_HANDLE_IS_INVALID] = {SAME("ReceiptHandleIsInvalid", 404)},
        [ERROR_RESOURCE_NOT_FOUND] = {SAME("ResourceNotFoundException", 404)},

        [ERROR_INTERNAL] = {SAME("InternalFailure", 500)},
        [ERROR_SERVICE_UNAVAILABLE] = {SAME("ServiceUnavailable", 503)},
    };
    return names[code];
}

enum sqs_error_code error_of_status(shardq_status status)
{
    switch (status) {
    case SHARDQ_OK:
        return ERROR_NONE;
    case SHARDQ_OUTCOME_UNKNOWN:
    case SHARDQ_UNAVAILABLE:
    case SHARDQ_INTERRUPTED:
        return ERROR_SERVICE_UNAVAILABLE;
    case SHARDQ_INVALID:
    case SHARDQ_TOO_LARGE:
        return ERROR_INVALID_PARAMETER_VALUE;
    case SHARDQ_NO_QUEUE:
        return ERROR_QUEUE_DOES_NOT_EXIST;
    case SHARDQ_NO_GROUP:
    case SHARDQ_UNSUPPORTED:
        return ERROR_UNSUPPORTED_OPERATION;
    case SHARDQ_EXISTS:
        return ERROR_QUEUE_NAME_EXISTS;
    case SHARDQ_FULL:
        return ERROR_OVER_LIMIT;
    case SHARDQ_DENIED:
        return ERROR_ACCESS_DENIED;
    case SHARDQ_STALE:
        return ERROR_RECEIPT_HANDLE_IS_INVALID;
    default:
        return ERROR_INTERNAL;
    }
}
