/* One stage of a benchmark: the workers of one or two roles start together and run to their end,
 * while the calling thread shows progress on standard error and listens for Ctrl-C. */
#pragma once

#include "cli/bench/roles.h"
#include "cli/framework/command.h"

enum {
    STAGE_ROLES = 2
};

/* What one role did. */
struct role_result {
    const struct bench_role *role; /* NULL in a stage's unused place */
    struct role_stats stats;
    uint64_t elapsed_ns;
};

/* Runs the roles that `results` names, on the servers that `call` names, and fills in the rest of
 * `results`, which must be zero. It returns false after reporting why it did not finish. */
bool stage_run(const struct invocation *call, struct bench *bench,
               struct role_result results[STAGE_ROLES]);
