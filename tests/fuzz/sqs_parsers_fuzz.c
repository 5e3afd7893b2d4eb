/* What an SQS request is read with before anyone is trusted: its JSON, which must come out as it
 * does from Jansson, its form, its signature, and base64. */
#include "tests/fuzz/fuzz.h"

#include "gateway/sqs/codec/params.h"
#include "gateway/sqs/codec/signature.h"

#include <jansson.h>

enum {
    JSON = 1,
    FORM,
    SIGNED, /* lines: Authorization, X-Amz-Date, another header, the path and the query */
    BASE64,
};

void fuzz_seeds(void)
{
    piece_seed(JSON, TEXT("{\"a\": [{\"b\": \"\\u00e9\\ud83d\\ude00\\n\\\\\", \"c\": null}, "
                          "-1.5e+3, true, false, []], \"\xc3\xa9\": {}}"));
    piece_seed(FORM, TEXT("Action=A&SendMessageBatchRequestEntry.2.MessageAttribute.1.Name=a+%26&"
                          "SendMessageBatchRequestEntry.2.MessageAttribute.1.Value.DataType=b&"
                          "SendMessageBatchRequestEntry.1.Id=1&AttributeName=All&Tag.Key=k"));
    piece_seed(SIGNED, TEXT("AWS4-HMAC-SHA256 Credential=key/20270115/here/sqs/aws4_request, "
                            "SignedHeaders=host;other;x-amz-date, Signature=0123456789abcdef"
                            "0123456789abcdef0123456789abcdef0123456789abcdef\n20270115T080000Z\n"
                            " a  b \n/0/q%20\nb=%2f&a=+&c"));
    piece_seed(BASE64, TEXT("AP8+/w=="));
}

static struct slice string_of(const char *text, size_t size)
{
    return (struct slice){(const uint8_t *)text, size};
}

/* Returns the member after those that stand for `value`: a null has none. */
static const struct param *match(const struct param *param, struct slice name, json_t *value)
{
    if (json_is_null(value))
        return param;
    INVARIANT(param && slice_equal(param->name, name));
    if (json_is_string(value))
        INVARIANT(slice_equal(param->text,
                              string_of(json_string_value(value), json_string_length(value))));
    if (json_is_boolean(value))
        INVARIANT(text_is(param->text, json_is_true(value) ? "true" : "false"));
    const struct param *member = param->first;
    for (size_t i = 0; i < json_array_size(value); i++)
        member = match(member, (struct slice){0}, json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        member = match(member, slice_of_text(json_object_iter_key(at)), json_object_iter_value(at));
    INVARIANT(!member);
    return param->next;
}

static void read_json(struct params *params, uint8_t *input, size_t size)
{
    json_error_t refusal;
    /* Jansson overlooks a NUL after a number or a word. */
    bool comparable = size && !memchr(input, '\0', size) && input[0] != 0xef;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_t *theirs = comparable ? json_loadb((const char *)input, size, flags, &refusal) : NULL;
    const char *error = params_read_json(params, input, size);
    if (json_is_object(theirs) && error)
        INVARIANT(strstr(error, "too "));
    else if (json_is_object(theirs))
        match(&params->root, (struct slice){0}, theirs);
    else if (comparable && !error) /* half a surrogate pair is refused later, as text */
        INVARIANT(!theirs && (json_error_code(&refusal) != json_error_invalid_syntax ||
                              strstr(refusal.text, "invalid Unicode")));
    json_decref(theirs);
}

static size_t count_members(const struct param *parent)
{
    size_t all = 0, own = 0;
    for (const struct param *member = parent->first; member; member = member->next, own++)
        all += 1 + count_members(member);
    INVARIANT(own == parent->count);
    return all;
}

static void read_form(struct params *params, uint8_t *input, size_t size)
{
    if (!params_read_query(params, input, size) && !params_shape_query(params))
        INVARIANT(count_members(&params->root) <= PARAMS_MOST);
}

/* Nobody who lacks the secret gets in. */
static void read_signed(struct arena *arena, struct slice rest)
{
    const char *lines[5];
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        lines[i] = (const char *)text_copy(arena, text_cut(&rest, '\n')).data;
    struct http_header headers[] = {
        {"Host", "here"}, {"X-Amz-Date", lines[1]}, {"Other", lines[2]}, {"other", ""}};
    struct http_request request = {.method = "POST",
                                   .path = lines[3],
                                   .query = lines[4],
                                   .headers = headers,
                                   .header_count = COUNT_OF(headers)};
    struct signature signature;
    if (!signature_parse(slice_of_text(lines[0]), &signature))
        return;
    struct digest sha256 = digest_create("SHA256");
    struct signature_check check = {&request, TEXT("secret"), 1800000000, &sha256, arena};
    struct sqs_error error = {0};
    INVARIANT(!signature_verify(&signature, &check, &error) && error.code);
    digest_destroy(&sha256);
}

static void read_base64(struct arena *arena, struct slice text)
{
    struct slice bytes;
    if (text_from_base64(arena, text, &bytes))
        INVARIANT(text_to_base64(arena, bytes).size == text.size);
    INVARIANT(text_from_base64(arena, text_to_base64(arena, text), &bytes));
    INVARIANT(slice_equal(bytes, text));
}

void fuzz_one(struct slice input)
{
    for (struct piece piece; piece_next(&input, &piece);) {
        struct arena arena = {0};
        struct params params = {.arena = &arena};
        uint8_t *copy = memory_copy(piece.bytes.data, piece.bytes.size);
        if (piece.number == JSON)
            read_json(&params, copy, piece.bytes.size);
        else if (piece.number == FORM)
            read_form(&params, copy, piece.bytes.size);
        else if (piece.number == SIGNED)
            read_signed(&arena, piece.bytes);
        else
            read_base64(&arena, piece.bytes);
        free(copy);
        arena_free(&arena);
    }
}
