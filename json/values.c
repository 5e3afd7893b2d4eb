#include "json/values.h"

#include "base/base64.h"
#include "base/memory.h"
#include "proto/limits.h"

struct phrase value_phrase(struct json_value value)
{
    struct phrase copy = {0};
    struct slice text = value.text;
    if ((value.kind == VALUE_NUMBER || value.kind == VALUE_STRING) && text.size &&
        text.size < sizeof(copy.text) && !memchr(text.data, '\0', text.size))
        memcpy(copy.text, text.data, text.size);
    return copy;
}

const char *value_read_text(struct json_value value, struct slice *text)
{
    if (value.kind != VALUE_STRING)
        return "must be a string, in double quotes";
    *text = value.text;
    return NULL;
}

const char *value_read_base64(struct json_value value, struct arena *arena, struct slice *bytes)
{
    const char *wrong = "must be a string of standard base64, with its padding";
    struct slice text = value.text;
    if (value.kind != VALUE_STRING ||
        !base64_decode(text, memory_must(arena_allocate(arena, text.size + 1)), bytes))
        return wrong;

    /* Spare bits in the last character must be zero, so that bytes have only one spelling. */
    size_t odd = bytes->size % 3;
    if (!odd)
        return NULL;
    char room[BASE64_ROOM(2)];
    struct slice end = base64_encode((struct slice){bytes->data + bytes->size - odd, odd}, room);
    return memcmp(end.data, text.data + text.size - end.size, end.size) == 0 ? NULL : wrong;
}

const char *value_read_duration(struct json_value value, uint64_t *duration_ms)
{
    struct phrase text = value_phrase(value);
    if (value.kind == VALUE_NUMBER && *text.text)
        text = phrase("%.3f", strtod(text.text, NULL));
    return parse_duration(text.text, duration_ms)
               ? NULL
               : "must be a number of seconds, or a duration such as \"500ms\" or \"5m\"";
}

const char *value_read_due_time(const char *text, uint64_t now_ms, uint64_t *at_ms)
{
    if (!parse_timestamp(text, at_ms))
        return "must be an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z";
    *at_ms = *at_ms ? *at_ms : 1; /* 0 would be no time, and take the queue's delay */
    return *at_ms > now_ms + LIMIT_DELAY_MS ? "may be at most a year (366 days) ahead" : NULL;
}
