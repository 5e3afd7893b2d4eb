/* Messages as JSON, both ways, for the command line and the HTTP API alike. What is written can be
 * enqueued again, byte for byte: a body or key that is not UTF-8 is `body_base64` or `key_base64`,
 * and a header that does not fit the `headers` object is a [name, value] pair in `headers_base64`.
 */
#pragma once

#include "client/shardq.h"
#include "json/values.h"

/* What shardq_message, whose layout is released, has no member for. */
struct message_details {
    const char *queue;         /* that it was read from */
    const char *id;            /* empty if the server gave none */
    struct slice reason;       /* of its last nack */
    struct slice origin_group; /* empty if it died before format 2, and then so are the next two */
    uint32_t origin_deliveries;
    struct slice origin_reason;
    bool with_receipt;
    const char *enqueued_at; /* as format_time() gives it, if the caller has that at hand */
};

/* Adds the message's fields to the object that is open. */
void message_put_fields(struct buffer *out, const shardq_message *message,
                        const struct message_details *details);

struct message_reading {
    const char *queue; /* where the message is going */
    uint64_t now_ms;   /* since 1970 */
    struct arena *arena;

    /* These are set on a failure. */
    struct phrase problem;
    bool foreign; /* the value does not look like a message at all */
};

/* Sets the fields that the object has, and keeps the others. Its headers add to, or replace, those
 * already there, and its delay or time replaces either. What it sets points into the object's text
 * or into the arena. */
bool message_read(struct message_reading *reading, struct json_value object,
                  shardq_scheduled *message);
