/* Printing messages as they come. A dequeued message exists nowhere else, so if standard output
 * fails or the stream has a gap, those not yet printed go to a file from which they can be enqueued
 * again. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "client/shardq.h"

#include <stdio.h>

/* Start it as {.client, .queue, .mode, .json}. */
struct printer {
    shardq_client *client;
    const char *queue;
    shardq_read_mode mode;
    bool json;
    bool explains; /* plain output has no place for why a message failed, so that is reported */
    uint64_t printed;
    uint64_t unprinted;
    int write_error; /* once set, nothing more is printed */
    bool past_gap;   /* printing stops here too, since earlier messages may be missing */
    struct buffer text;
    FILE *rescue;
    struct phrase rescue_path;
};

void printer_print(struct printer *printer, shardq_messages messages);
/* Returns false after reporting a failure, and what became of the messages not printed. */
bool printer_finish(struct printer *printer);

/* For reports: "message 7 of partition 2". */
struct phrase message_name(const shardq_message *message);
