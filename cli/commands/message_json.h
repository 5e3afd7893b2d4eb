/* The command line's use of json/message.h: a message is a line. */
#pragma once

#include "json/message.h"

/* Appends the line. `client` is the one that got the message from `queue`. */
void message_append_json(struct buffer *out, const shardq_client *client, const char *queue,
                         const shardq_message *message, bool with_receipt);

/* As message_read(), but all that it sets lives in `arena`. False with the cause in `problem`.
 * `queue` is where the message is going. */
bool message_from_json(struct slice line, const char *queue, struct arena *arena,
                       shardq_scheduled *message, struct phrase *problem);

/* Reads the value of --at. Returns NULL, or what is wrong with it. */
const char *message_read_time(const char *text, uint64_t *at_ms);

/* Returns a copy that lives in `arena`. */
shardq_bytes bytes_keep(struct arena *arena, const void *data, size_t size);
