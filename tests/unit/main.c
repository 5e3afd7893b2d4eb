#include "tests/unit/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t suite_seed(void)
{
    const char *text = getenv("SHARDQ_TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

int main(int argc, char **argv)
{
    (void)argc;
    Suite *suite = suite_create(argv[0]);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 120);
    suite_fill(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (failed)
        printf("Replay with: SHARDQ_TEST_SEED=%" PRIu64 " %s\n", suite_seed(), argv[0]);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
