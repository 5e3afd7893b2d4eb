/* Reading requests and writing results, in JSON and in Query and XML. */
#include "gateway/sqs/codec/params.h"
#include "gateway/sqs/codec/writer.h"
#include "tests/unit/suite.h"

static struct arena arena;

static void free_arena(void)
{
    arena_free(&arena);
}

static const char *outline(const struct param *parent)
{
    const char *text = "";
    for (const struct param *member = parent->first; member; member = member->next)
        text = (const char *)text_format(&arena, "%s(%.*s=%.*s%s)", text, QUOTED(member->name),
                                         QUOTED(member->text), outline(member))
                   .data;
    return text;
}

/* The outline of the tree, or else the error. */
static const char *parse(enum encoding encoding, const char *input)
{
    struct slice copy = text_copy(&arena, slice_of_text(input));
    struct params params = {.arena = &arena};
    const char *error = (encoding == ENCODING_JSON ? params_read_json : params_read_query)(
        &params, (uint8_t *)copy.data, copy.size);
    if (!error && encoding == ENCODING_XML)
        error = params_shape_query(&params);
    return error ? error : outline(&params.root);
}

static const char *repeated(const char *start, const char *part, size_t times)
{
    struct buffer text = {0};
    buffer_append(&text, start, strlen(start));
    while (times--)
        buffer_append(&text, part, strlen(part));
    struct slice copy = text_copy(&arena, buffer_slice(&text));
    buffer_free(&text);
    return (const char *)copy.data;
}

START_TEST(both_encodings_give_one_tree)
{
    const char *expected = "(Entries=(=(Id=b))(=(Id=j)(MessageAttributes=(a.b=(DataType=x +&é😀)))))"
                           "(AttributeNames=(=All))(Wait=20)";
    ck_assert_str_eq(
        parse(ENCODING_JSON,
              "\xef\xbb\xbf {\"Entries\": [{\"Id\": \"b\", \"No\": null}, {\"Id\": \"j\",\r\n"
              "\"MessageAttributes\": {\"a.b\": {\"DataType\": \"x +&\\u00e9\\ud83d\\ude00\"}}}],"
              "\"AttributeNames\": [\"All\"], \"Wait\": 20}\n"),
        expected);
    ck_assert_str_eq(parse(ENCODING_XML,
                           "SendMessageBatchRequestEntry.10.Id=j&AttributeName=All&"
                           "SendMessageBatchRequestEntry.2.Id=b&Wait=20&"
                           "SendMessageBatchRequestEntry.10.MessageAttribute.1.Value.DataType="
                           "x+%2B%26%c3%A9😀&"
                           "SendMessageBatchRequestEntry.10.MessageAttribute.1.Name=a.b"),
                     expected);
}

START_TEST(what_is_malformed_is_refused)
{
    static const char *const json[] = {
        "{",           "{\"a\"}",         "{\"a\":1,}",     "{\"a\":01}",     "{\"a\":1.}",
        "{\"a\":tru}", "{\"a\":\"\\x\"}", "{\"a\":\"\\u12", "{\"a\":\"\n\"}", "{}{}",
    };
    for (size_t i = 0; i < sizeof(json) / sizeof(*json); i++)
        ck_assert_str_eq(parse(ENCODING_JSON, json[i]), "it is not valid JSON");
    ck_assert_str_eq(parse(ENCODING_JSON, "[]"), "it is not a JSON object");
    ck_assert(strstr(parse(ENCODING_XML, "a=%4"), "hexadecimal"));
    ck_assert(strstr(parse(ENCODING_XML, "a=%zz"), "hexadecimal"));
    ck_assert(strstr(parse(ENCODING_XML, "Tag.1.Key=a&Tag.x.Key=b"), "numbered"));
}

START_TEST(depth_and_count_are_bounded)
{
    ck_assert(strstr(parse(ENCODING_JSON, repeated("{\"a\":", "[", 100000)), "too deeply"));
    ck_assert(strstr(parse(ENCODING_JSON, repeated("{\"a\":[", "1,", PARAMS_MOST)), "too many"));
    ck_assert(strstr(parse(ENCODING_XML, repeated("a", ".a", 100000)), "too many parts"));
    ck_assert(strstr(parse(ENCODING_XML, repeated("", "a=1&", PARAMS_MOST + 1)), "too many"));
}

START_TEST(text_is_what_xml_can_carry)
{
    static const char *const refused[] = {
        "\x01",         "\x80",         "\xc0\xaf",         "\xe2\x82",
        "\xed\xa0\x80", "\xef\xbf\xbe", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80",
    };
    for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
        ck_assert(!text_valid(slice_of_text(refused[i])));
    ck_assert(text_valid(TEXT("\t\r\n \x7f\xed\x9f\xbf\xef\xbf\xbd\xf4\x8f\xbf\xbf")));
}

START_TEST(base64_is_strict)
{
    struct slice bytes;
    ck_assert(text_from_base64(&arena, TEXT("AP8="), &bytes));
    ck_assert(slice_equal(bytes, TEXT("\0\xff")));
    static const char *const refused[] = {"AP8", "A=8=", "A===", "AP8=AP8=", "AP 8"};
    for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
        ck_assert(!text_from_base64(&arena, slice_of_text(refused[i]), &bytes));
}

START_TEST(any_bytes_make_a_well_formed_document)
{
    static const char *const expected[] = {
        [ENCODING_JSON] = "{\"M\":{\"\\\"\":\"<&]]>\\r\\n\\\\\xef\xbf\xbd\"},\"N\":1}",
        [ENCODING_XML] =
            "<?xml version=\"1.0\"?><R xmlns=\"http://queue.amazonaws.com/doc/2012-11-05/\"><E>"
            "<K>\"</K><Value>&lt;&amp;]]&gt;&#xD;\n\\\xef\xbf\xbd</Value></E><N>1</N></R>",
    };
    struct sqs_writer writer = {.encoding = _i};
    writer_open(&writer, "R");
    writer_open_collection(&writer, (struct collection_names){"Empty", "E", NULL, false});
    writer_close(&writer);
    writer_open_collection(&writer, (struct collection_names){"M", "E", "K", false});
    writer_member(&writer, TEXT("\""), TEXT("<&]]>\r\n\\\0"));
    writer_close(&writer);
    writer_literal(&writer, "N", TEXT("1"));
    writer_close(&writer);
    ck_assert_str_eq((const char *)text_copy(&arena, buffer_slice(&writer.out)).data, expected[_i]);
    buffer_free(&writer.out);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, free_arena);
    tcase_add_test(tests, both_encodings_give_one_tree);
    tcase_add_test(tests, what_is_malformed_is_refused);
    tcase_add_test(tests, depth_and_count_are_bounded);
    tcase_add_test(tests, text_is_what_xml_can_carry);
    tcase_add_test(tests, base64_is_strict);
    tcase_add_loop_test(tests, any_bytes_make_a_well_formed_document, 0, 2);
}
