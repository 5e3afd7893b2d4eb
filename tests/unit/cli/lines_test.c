#include "cli/framework/lines.h"
#include "tests/unit/suite.h"

#include <unistd.h>

#define MARK "\xef\xbb\xbf"

/* Feeds `text` through a pipe, `step` bytes a read, and joins the lines with '|' in `found`. */
static enum lines_result cut(struct lines *lines, const char *text, size_t step, char *found)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    *lines = (struct lines){.fd = ends[0], .most_bytes = 8};
    struct slice line;
    enum lines_result result;
    while ((result = lines_next(lines, &line)) <= LINES_NEEDS_READ) {
        if (result == LINES_ONE) {
            found = mempcpy(mempcpy(found, line.data, line.size), "|", 1);
            continue;
        }
        size_t size = strnlen(text, step);
        if (size)
            ck_assert_int_eq(write(ends[1], text, size), size);
        else
            close(ends[1]);
        text += size;
        ck_assert(lines_read(lines));
    }
    *found = 0;
    buffer_free(&lines->held);
    return result;
}

START_TEST(lines_are_the_same_wherever_reads_end)
{
    struct lines lines;
    char found[64];
    const char *text = MARK "12345678\r\n\r\n \t\n b \nc\rd\n" MARK "\nlast";
    ck_assert_int_eq(cut(&lines, text, _i, found), LINES_END);
    ck_assert_str_eq(found, "12345678| b |c\rd|" MARK "|last|");
    ck_assert_uint_eq(lines.number, 7);
}

START_TEST(a_long_line_is_refused_by_its_number)
{
    struct lines lines;
    char found[64];
    ck_assert_int_eq(cut(&lines, "a\n\n123456789\nb\n", _i, found), LINES_TOO_LONG);
    ck_assert_str_eq(found, "a|");
    ck_assert_uint_eq(lines.number, 3);
}

START_TEST(a_long_line_is_refused_before_its_end)
{
    struct lines lines;
    char found[64];
    ck_assert_int_eq(cut(&lines, "no end comes within the limit", 1, found), LINES_TOO_LONG);
    ck_assert(!lines.ended);
}

START_TEST(other_encodings_and_line_ends_are_named)
{
    struct lines lines;
    char found[64];
    ck_assert_int_eq(cut(&lines, "\xff\xfex\n", 1, found), LINES_UTF16);
    ck_assert_int_eq(cut(&lines, "a\rb\r", 1, found), LINES_ONLY_CR);
    ck_assert_int_eq(cut(&lines, "a\rb\n", 1, found), LINES_END);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, lines_are_the_same_wherever_reads_end, 1, 40);
    tcase_add_loop_test(tests, a_long_line_is_refused_by_its_number, 1, 18);
    tcase_add_test(tests, a_long_line_is_refused_before_its_end);
    tcase_add_test(tests, other_encodings_and_line_ends_are_named);
}
