#include "base/invariant.h"

#include <stdio.h>
#include <stdlib.h>

_Noreturn void invariant_broken(const char *condition, const char *file, int line)
{
    fprintf(stderr, "shardq: broken invariant at %s:%d: %s\n", file, line, condition);
    abort();
}
