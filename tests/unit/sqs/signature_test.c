/* Signature Version 4. botocore signed these two requests, with the secret "secret". */
#include "gateway/sqs/codec/signature.h"
#include "tests/unit/suite.h"

#define CREDENTIAL "AWS4-HMAC-SHA256 Credential=key/20270115/mars-1/sqs/aws4_request, "
#define POST_SIGNATURE                                                        \
    CREDENTIAL "SignedHeaders=host;other;x-amz-date;x-amz-target, Signature=" \
               "7a9de10ace3ecff325c15fd70fdb40125ec956df88f2fc09bc00440b861bc2bc"
#define GET_SIGNATURE                                      \
    CREDENTIAL "SignedHeaders=host;x-amz-date, Signature=" \
               "ae3206692f1c4d26c7903e72ff5eb9ea9af9611ad1c376b8dd576f06e1c91396"

enum {
    SIGNED_AT = 1800000000
};

struct parts {
    const char *authorization, *secret, *method, *path, *query, *body;
    const char *host, *date, *other, *target;
};

static const struct parts post = {
    POST_SIGNATURE,        "secret", "POST", "/", "", "{}", "here", "20270115T080000Z", " a   b ",
    "AmazonSQS.ListQueues"};
static const struct parts get = {GET_SIGNATURE,
                                 "secret",
                                 "GET",
                                 "/000000000000/a%20b",
                                 "b=%2F%20&Action=ListQueues&a=",
                                 "",
                                 "here",
                                 "20270115T080000Z",
                                 "",
                                 ""};

static enum sqs_error_code verify(struct parts parts, int64_t lateness_seconds)
{
    struct http_header headers[] = {{"HOST", parts.host},
                                    {"X-Amz-Date", parts.date},
                                    {"Other", parts.other},
                                    {"x-amz-target", parts.target}};
    struct http_request request = {.method = parts.method,
                                   .path = parts.path,
                                   .query = parts.query,
                                   .headers = headers,
                                   .header_count = sizeof(headers) / sizeof(*headers),
                                   .body = (uint8_t *)parts.body,
                                   .body_size = strlen(parts.body)};
    struct signature signature;
    ck_assert(signature_parse(slice_of_text(parts.authorization), &signature));
    ck_assert(text_is(signature.key_id, "key") && text_is(signature.region, "mars-1"));
    struct arena arena = {0};
    struct digest sha256 = digest_create("SHA256");
    struct signature_check check = {&request, slice_of_text(parts.secret),
                                    SIGNED_AT + lateness_seconds, &sha256, &arena};
    struct sqs_error error = {0};
    ck_assert(signature_verify(&signature, &check, &error) == (error.code == ERROR_NONE));
    digest_destroy(&sha256);
    arena_free(&arena);
    return error.code;
}

START_TEST(a_signature_is_good_for_fifteen_minutes_either_way)
{
    struct parts parts = _i ? post : get;
    ck_assert_int_eq(verify(parts, 900), ERROR_NONE);
    ck_assert_int_eq(verify(parts, -900), ERROR_NONE);
    ck_assert_int_eq(verify(parts, 901), ERROR_REQUEST_EXPIRED);
    ck_assert_int_eq(verify(parts, -901), ERROR_REQUEST_EXPIRED);
}

START_TEST(a_change_to_any_part_is_noticed)
{
    struct parts parts;
    const char **texts[] = {&parts.secret, &parts.method, &parts.path,  &parts.query,
                            &parts.body,   &parts.host,   &parts.other, &parts.target};
    for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++) {
        parts = post;
        *texts[i] = "changed";
        ck_assert_int_eq(verify(parts, 0), ERROR_SIGNATURE_DOES_NOT_MATCH);
    }
    parts = post;
    parts.date = "20270115T080001Z";
    ck_assert_int_eq(verify(parts, 0), ERROR_SIGNATURE_DOES_NOT_MATCH);
}

START_TEST(an_action_cannot_be_added_to_a_signed_request)
{
    struct parts parts = get;
    parts.target = "AmazonSQS.DeleteQueue";
    ck_assert_int_eq(verify(parts, 0), ERROR_INCOMPLETE_SIGNATURE);
}

START_TEST(a_signature_for_another_service_is_none)
{
    char header[] = POST_SIGNATURE;
    strstr(header, "/sqs/")[2] = 'n';
    struct signature signature;
    ck_assert(!signature_parse(slice_of_text(header), &signature));
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_signature_is_good_for_fifteen_minutes_either_way, 0, 2);
    tcase_add_test(tests, a_change_to_any_part_is_noticed);
    tcase_add_test(tests, an_action_cannot_be_added_to_a_signed_request);
    tcase_add_test(tests, a_signature_for_another_service_is_none);
}
