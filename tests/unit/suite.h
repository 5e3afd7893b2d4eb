/* What every unit test program shares: Check, a main(), and a seed that can be replayed. */
#pragma once

#include <check.h>
#include <stdint.h>

/* Each *_test.c defines this, and adds its tests to `tests`. */
void suite_fill(TCase *tests);

/* SHARDQ_TEST_SEED, or 1. It is printed when a test fails. */
uint64_t suite_seed(void);
