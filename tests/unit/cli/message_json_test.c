#include "base/memory.h"
#include "base/random.h"
#include "cli/commands/message_json.h"
#include "cli/framework/connection.h"
#include "cli/framework/json.h"
#include "tests/unit/suite.h"

/* Short, and from bytes that make UTF-8 about as often as they break it. */
static shardq_bytes random_bytes(uint64_t *random, struct arena *arena)
{
    static const uint8_t alphabet[] = {'a', 'b', 0, '"', '\\', '\n', 0x1b, 0xc2, 0x9b, 0xff};
    uint8_t bytes[4];
    size_t size = random_below(random, sizeof bytes + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = alphabet[random_below(random, sizeof alphabet)];
    return bytes_keep(arena, bytes, size);
}

static bool same(shardq_bytes a, shardq_bytes b)
{
    return slice_equal(slice_of_bytes(a), slice_of_bytes(b));
}

static bool has_header(const shardq_outgoing *message, shardq_header header)
{
    for (size_t i = 0; i < message->header_count; i++)
        if (same(message->headers[i].name, header.name) &&
            same(message->headers[i].value, header.value))
            return true;
    return false;
}

START_TEST(any_message_comes_back_from_its_json)
{
    shardq_client *client;
    ck_assert_int_eq(shardq_open(&(shardq_options){.servers = "127.0.0.1:1"}, &client), SHARDQ_OK);
    uint64_t random = suite_seed();
    for (int round = 0; round < 3000; round++) {
        struct arena arena = {0};
        shardq_header headers[3];
        shardq_message sent = {.headers = headers, .header_count = random_below(&random, 4)};
        sent.body = random_bytes(&random, &arena);
        sent.key = random_bytes(&random, &arena);
        for (size_t i = 0; i < sent.header_count; i++) {
            headers[i].name = random_bytes(&random, &arena);
            headers[i].value = random_bytes(&random, &arena);
        }
        struct buffer line = {0};
        message_append_json(&line, client, "q", &sent, false);
        json_t *parsed_by_jansson = json_loadb((char *)line.data, line.size, JSON_ALLOW_NUL, NULL);
        ck_assert_msg(parsed_by_jansson, "%.*s", (int)line.size, line.data);
        json_decref(parsed_by_jansson);

        shardq_scheduled parsed = {0};
        struct phrase problem = {""};
        bool good = message_from_json(buffer_slice(&line), "other", &arena, &parsed, &problem);
        shardq_outgoing read = parsed.message;
        good = good && same(read.body, sent.body) && same(read.key, sent.key) &&
               read.header_count == sent.header_count;
        for (size_t i = 0; i < sent.header_count; i++)
            good = good && has_header(&read, headers[i]);
        ck_assert_msg(good, "%.*s %s", (int)line.size, line.data, problem.text);
        buffer_free(&line);
        arena_free(&arena);
    }
    shardq_close(client);
}

static const char *const mistakes[][2] = {
    {"plain text", "one whole JSON object a line"},
    {"[]", "either \"body\" or"},
    {"{\"key\":\"k\"}", "either \"body\" or"},
    {"{\"body\":\"a\",\"body_base64\":\"YQ==\"}", "either \"body\" or"},
    {"{\"body\":\"a\",\"body\":\"b\"}", "duplicate"},
    {"{\"body\":{\"a\":1}}", "\"body\" must be a string"},
    {"{\"body\":\"a\",\"Key\":\"k\"}", "\"Key\" is not a field"},
    {"{\"body_base64\":\"YQ\"}", "base64"},
    {"{\"body_base64\":\"YQ==YQ==\"}", "base64"},
    {"{\"body_base64\":\"====\"}", "base64"},
    {"{\"body\":\"a\",\"delay\":-1}", "\"delay\" must be"},
    {"{\"body\":\"a\",\"delay\":\"367d\"}", "a year"},
    {"{\"body\":\"a\",\"at\":\"9999-01-01T00:00:00Z\"}", "a year"},
    {"{\"body\":\"a\",\"at\":\"2020-01-01T00:00:00\"}", "with its zone"},
    {"{\"body\":\"a\",\"at\":1600000000}", "RFC 3339"},
    {"{\"body\":\"a\",\"delay\":1,\"at\":\"2020-01-01T00:00:00Z\"}", "cannot be given with"},
    {"{\"body\":\"a\",\"headers\":{\"n\":1}}", "values are strings"},
    {"{\"body\":\"a\",\"headers_base64\":[\"YQ==\"]}", "pairs"},
};

START_TEST(a_mistake_is_named)
{
    struct arena arena = {0};
    shardq_scheduled message = {0};
    struct phrase problem;
    ck_assert(!message_from_json(slice_of_text(mistakes[_i][0]), "q", &arena, &message, &problem));
    ck_assert_msg(strstr(problem.text, mistakes[_i][1]), "%s", problem.text);
    arena_free(&arena);
}

START_TEST(control_codes_and_broken_utf8_are_escaped)
{
    struct buffer scratch = {0};
    const char *text = printable(&scratch, slice_of_text("é\033[2J\t\xc2\x9b\xff😀\xe2\x82"));
    ck_assert_str_eq(text, "é\\x1b[2J\\x09\\xc2\\x9b\\xff😀\\xe2\\x82");
    ck_assert_str_eq(printable(&scratch, (struct slice){(const uint8_t *)"a\0b", 3}), "a\\x00b");
    buffer_free(&scratch);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, any_message_comes_back_from_its_json);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, control_codes_and_broken_utf8_are_escaped);
}
