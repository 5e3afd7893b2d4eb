/* Messages as JSON, both ways. What is printed can be enqueued again, byte for byte: a body or key
 * that is not UTF-8 is `body_base64` or `key_base64`, and a header that does not fit the `headers`
 * object is a [name, value] pair in `headers_base64`. */
#pragma once

#include "base/bytes.h"
#include "cli/framework/units.h"
#include "client/shardq.h"
#include "proto/arena.h"

#include <jansson.h>

/* `client` is the one that got the message from `queue`. */
json_t *message_to_json(const shardq_client *client, const char *queue,
                        const shardq_message *message, bool with_receipt);

/* Sets the fields that the line has, and keeps the others; its headers add to, or replace, those
 * already there, and its delay or time replaces either. What it sets lives in `arena`. False with
 * the cause in `problem`. `queue` is where the message is going. */
bool message_from_json(struct slice line, const char *queue, struct arena *arena,
                       shardq_scheduled *message, struct phrase *problem);

/* Reads the value of `at` or --at. Returns NULL, or what is wrong with it. */
const char *message_read_time(const char *text, uint64_t *at_ms);

/* Returns a copy that lives in `arena`. */
shardq_bytes bytes_keep(struct arena *arena, const void *data, size_t size);
