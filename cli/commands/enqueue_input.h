/* The messages that `shardq enqueue` is given: its arguments, one file, or the lines of standard
 * input. Each is checked against the limits here, so that a refusal can say where it stands. */
#ifndef SHARDQ_CLI_COMMANDS_ENQUEUE_INPUT_H
#define SHARDQ_CLI_COMMANDS_ENQUEUE_INPUT_H

#include "cli/framework/command.h"
#include "cli/framework/lines.h"
#include "cli/framework/units.h"
#include "client/shardq.h"
#include "proto/arena.h"

struct input {
    char *const *bodies; /* the arguments not yet returned; NULL if they are not the source */
    const char *path;
    bool jsonl;
    bool keep;               /* messages stay valid until input_close() */
    shardq_outgoing flagged; /* what the flags say of every message */
    bool dedup_id_spent;
    struct lines lines;
    struct arena arena;
    uint64_t count;        /* messages returned */
    size_t bytes;          /* of the last, as a batch counts them */
    struct phrase problem; /* after INPUT_REFUSED */
};

enum input_result {
    INPUT_MESSAGE,
    INPUT_STARVED, /* call input_read() */
    INPUT_END,
    INPUT_REFUSED,
};

/* False after reporting wrong usage. Close it either way. */
bool input_open(struct input *input, const struct invocation *call);
void input_close(struct input *input);

/* Without `keep`, the message is valid until the next call on the input. */
enum input_result input_next(struct input *input, shardq_outgoing *message);
/* Reads standard input once, and may block. INPUT_STARVED or INPUT_REFUSED. */
enum input_result input_read(struct input *input);
/* Refuses the last message, and names its line or place in `problem`. */
enum input_result input_refuse(struct input *input, const char *cause);

#endif
