/* The parts of the public interface that need no client: words for statuses, and receipts as text.
 */
#include "client/shardq.h"

#include <ctype.h>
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

/* A gateway writes and reads a receipt for every message, for which printf and strtoull are slow.
 */
static char *format_field(char *text, uint64_t value, char end)
{
    for (int shift = (63 - __builtin_clzll(value | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[value >> shift & 15];
    *text = end;
    return text + 1;
}

void shardq_receipt_format(const shardq_receipt *receipt, char text[SHARDQ_RECEIPT_TEXT_BYTES])
{
    char *at = format_field(text, receipt->partition_id, '-');
    at = format_field(at, receipt->group_id, '-');
    at = format_field(at, receipt->seq, '-');
    format_field(at, receipt->delivery, '\0');
}

/* Reads up to `most_digits` hexadecimal digits, and then `end`. */
static bool parse_field(const char **text, size_t most_digits, char end, uint64_t *value)
{
    const char *at = *text;
    for (*value = 0; isxdigit((unsigned char)*at); at++)
        *value = *value << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    size_t digits = (size_t)(at - *text);
    *text = at + 1;
    return digits != 0 && digits <= most_digits && *at == end;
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
