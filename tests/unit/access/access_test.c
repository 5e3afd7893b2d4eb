#include "security/access/access.h"
#include "tests/unit/suite.h"

#include <stdio.h>

#define SECRET "0123456789abcdef"

static struct access_error error;

static struct access_keys *parse(const char *text)
{
    return access_parse(slice_of_text(text), &error);
}

static const char *const savings[] = {
    "a:" SECRET " produce=x,y consume=z\n",
    "\xef\xbb\xbf# keys\r\n\r\n  a:" SECRET "\tPRODUCE = x , y  Consume=z # billing\r\n",
    "\ra:" SECRET " produce=x produce=y consume=z\r",
};

START_TEST(a_file_means_the_same_however_it_was_saved)
{
    struct access_keys *plain = parse(savings[0]);
    struct access_keys *saved = parse(savings[_i]);
    ck_assert_msg(saved, "%s", error.text);
    ck_assert_uint_eq(saved->all.count, 1);
    ck_assert(access_same(plain->all.items, saved->all.items));
    ck_assert(access_log_in(saved, slice_of_text("a:" SECRET)));
    ck_assert(!access_log_in(saved, slice_of_text("a:" SECRET "0")));
    ck_assert(!access_log_in(saved, slice_of_text("b:" SECRET)));
    access_free(plain);
    access_free(saved);
}

static const struct {
    const char *text;
    const char *cause;
} mistakes[] = {
    {"# nothing\n", "no key"},
    {"\n" SECRET " admin=*", "line 2: an access key is written ID:SECRET"},
    {"a:short admin=*", "16 to 128"},
    {"a: " SECRET " admin=*", "right after the colon"},
    {"a:" SECRET, "no rights"},
    {"a:" SECRET " " SECRET, "after the key write"},
    {"a:" SECRET " admin=\"*\"", "unquoted"},
    {"a:" SECRET " admin=x,", "a pattern"},
    {"a:" SECRET "\xc2\xa0member", "no-break space"},
    {"a:" SECRET " member\r\na:" SECRET " member", "line 2: the key on line 1"},
};

START_TEST(a_mistake_is_named_and_no_secret_is_repeated)
{
    ck_assert_ptr_null(parse(mistakes[_i].text));
    ck_assert_msg(strstr(error.text, mistakes[_i].cause), "%s", error.text);
    ck_assert_ptr_null(strstr(error.text, SECRET));
}

static const struct {
    const char *pattern;
    const char *queue;
    bool matches;
} patterns[] = {
    {"jobs", "jobs", true},   {"jobs", "jobs2", false}, {"jobs", "job", false},
    {"jobs", "Jobs", false},  {"a.b", "axb", false},    {"a-*", "a-", true},
    {"a-*", "ba-1", false},   {"*-a", "x-a-a", true},   {"*-a", "x-ab", false},
    {"a*b*c", "acbbc", true}, {"a*a", "a", false},
};

START_TEST(a_pattern_covers_the_whole_name)
{
    char line[128];
    (void)snprintf(line, sizeof(line), "a:" SECRET " consume=%s", patterns[_i].pattern);
    struct access_keys *keys = parse(line);
    struct slice queue = slice_of_text(patterns[_i].queue);
    ck_assert_int_eq(access_allows(keys->all.items, ACCESS_CONSUME, queue), patterns[_i].matches);
    ck_assert(!access_allows(keys->all.items, ACCESS_PRODUCE | ACCESS_ADMIN, queue));
    ck_assert(!access_allows_everywhere(keys->all.items, ACCESS_MONITOR));
    access_free(keys);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_file_means_the_same_however_it_was_saved, 0, COUNT_OF(savings));
    tcase_add_loop_test(tests, a_mistake_is_named_and_no_secret_is_repeated, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(tests, a_pattern_covers_the_whole_name, 0, COUNT_OF(patterns));
}
