/* The parts of the public interface that need no client: words for statuses, and receipts as text.
 */
#include "client/shardq.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *shardq_status_text(shardq_status status)
{
    static const char *const texts[] = {
        [SHARDQ_OK] = "done",
        [SHARDQ_OUTCOME_UNKNOWN] = "outcome unknown",
        [SHARDQ_UNAVAILABLE] = "unavailable",
        [SHARDQ_INTERRUPTED] = "interrupted",
        [SHARDQ_NO_MEMORY] = "out of memory",
        [SHARDQ_INVALID] = "invalid request",
        [SHARDQ_TOO_LARGE] = "too large",
        [SHARDQ_NO_QUEUE] = "no such queue",
        [SHARDQ_NO_GROUP] = "no such group",
        [SHARDQ_EXISTS] = "already exists",
        [SHARDQ_FULL] = "full",
        [SHARDQ_DAMAGED] = "damaged",
        [SHARDQ_UNSUPPORTED] = "unsupported",
        [SHARDQ_DENIED] = "denied",
        [SHARDQ_STALE] = "stale receipt",
    };
    return (size_t)status < sizeof(texts) / sizeof(*texts) ? texts[status] : "unknown status";
}

const char *shardq_version(void)
{
    return SHARDQ_VERSION;
}

shardq_bytes shardq_text(const char *text)
{
    return (shardq_bytes){text, text ? strlen(text) : 0};
}

void shardq_receipt_format(const shardq_receipt *receipt, char text[SHARDQ_RECEIPT_TEXT_BYTES])
{
    (void)snprintf(text, SHARDQ_RECEIPT_TEXT_BYTES, "%" PRIx64 "-%" PRIx32 "-%" PRIx64 "-%" PRIx64,
                   receipt->partition_id, receipt->group_id, receipt->seq, receipt->delivery);
}

/* Reads up to `most_digits` hexadecimal digits, and then `end`. */
static bool parse_field(const char **text, size_t most_digits, char end, uint64_t *value)
{
    size_t digits = strspn(*text, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > most_digits || (*text)[digits] != end)
        return false;
    *value = strtoull(*text, NULL, 16);
    *text += digits + 1;
    return true;
}

bool shardq_receipt_parse(const char *text, shardq_receipt *receipt)
{
    uint64_t group_id = 0;
    bool parsed = parse_field(&text, 16, '-', &receipt->partition_id) &&
                  parse_field(&text, 8, '-', &group_id) &&
                  parse_field(&text, 16, '-', &receipt->seq) &&
                  parse_field(&text, 16, '\0', &receipt->delivery);
    receipt->group_id = (uint32_t)group_id;
    return parsed;
}
