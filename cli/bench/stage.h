/* One stage of a benchmark: the workers of one or two roles start together and run to their end,
 * while the calling thread shows progress on standard error and listens for Ctrl-C. */
#ifndef SHARDQ_CLI_BENCH_STAGE_H
#define SHARDQ_CLI_BENCH_STAGE_H

#include "cli/bench/roles.h"
#include "cli/framework/command.h"

enum {
    STAGE_ROLES = 2
};

/* What one role did. */
struct score {
    const struct role *role; /* NULL in a stage's unused place */
    struct tally tally;
    uint64_t elapsed_ns;
};

/* Plays the roles named in `scores`, which are otherwise zero, on the servers that `call` names.
 * False once it has reported why it did not finish. */
bool stage_run(const struct invocation *call, struct bench *bench,
               struct score scores[STAGE_ROLES]);

#endif
