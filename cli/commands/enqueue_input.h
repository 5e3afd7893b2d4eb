/* The messages that `shardq enqueue` is given: its arguments, one file, or the lines of standard
 * input. Each is checked against the limits here, so that a refusal can name its line. */
#pragma once

#include "base/units.h"
#include "cli/framework/command.h"
#include "cli/framework/lines.h"
#include "client/shardq.h"
#include "proto/arena.h"

struct enqueue_input {
    const char *queue;
    shardq_client *client;
    char *const *bodies; /* the arguments not yet returned; NULL if they are not the source */
    const char *path;
    bool jsonl;
    bool keep;                   /* messages stay valid until input_close() */
    shardq_scheduled from_flags; /* what the flags say of every message */
    bool dedup_id_used;
    struct lines lines;
    struct arena arena;
    uint64_t count;        /* messages returned */
    size_t bytes;          /* the size of the last message, as a batch counts it */
    struct phrase problem; /* after INPUT_REFUSED */
};

enum input_result {
    INPUT_MESSAGE,
    INPUT_NEEDS_READ, /* call input_read() */
    INPUT_END,
    INPUT_REFUSED,
};

/* The flags and the help of `shardq enqueue`, which stand beside the code that reads them. */
extern const struct option_spec enqueue_options[];
extern const char enqueue_details[];

/* Returns false after reporting wrong usage. The input must be closed either way. */
bool input_open(struct enqueue_input *input, const struct invocation *call);
void input_close(struct enqueue_input *input);

/* Without `keep`, the message is valid until the next call on the input. */
enum input_result input_next(struct enqueue_input *input, shardq_scheduled *message);
/* Reads standard input once, and may block. It returns INPUT_NEEDS_READ or INPUT_REFUSED. */
enum input_result input_read(struct enqueue_input *input);
/* Refuses the last message, and names its line or place in `problem`. */
enum input_result input_refuse(struct enqueue_input *input, const char *cause);
