/* Words what went wrong in a store, and tells damage from a failure of the disk or the system. */
#include "broker/store/lmdb_private.h"

#include <stdarg.h>
#include <stdio.h>

bool lmdb_problem_error(struct lmdb_problem *problem, const char *action, int error)
{
    /* LMDB's own codes are negative. All but these mean that it met what it cannot have written. */
    *problem = (struct lmdb_problem){0};
    problem->damage = error < 0 && error != MDB_MAP_FULL && error != MDB_TXN_FULL &&
                      error != MDB_READERS_FULL && error != MDB_BAD_VALSIZE && error != MDB_PANIC;
    snprintf(problem->text, sizeof(problem->text), "%s failed: %s", action, mdb_strerror(error));
    return false;
}

bool lmdb_problem_damage(struct lmdb_problem *problem, const char *format, ...)
{
    *problem = (struct lmdb_problem){.damage = true};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem->text, sizeof(problem->text), format, arguments);
    va_end(arguments);
    return false;
}
