/* Assertions that stay in release builds: a node that has broken an invariant must not go on. */
#pragma once

#define INVARIANT(condition) \
    ((condition) ? (void)0 : invariant_broken(#condition, __FILE__, __LINE__))

_Noreturn void invariant_broken(const char *condition, const char *file, int line);
