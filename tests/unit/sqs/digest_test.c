/* Hashes and signatures in a process whose OpenSSL offers no algorithm. */
#include "gateway/sqs/codec/signature.h"
#include "tests/unit/suite.h"

#include <openssl/err.h>
#include <openssl/evp.h>

static void withhold_algorithms(void)
{
    ck_assert(EVP_set_default_properties(NULL, "provider=absent"));
}

static void restore_algorithms(void)
{
    ck_assert(EVP_set_default_properties(NULL, ""));
}

START_TEST(only_a_checksum_escapes_the_configuration)
{
    withhold_algorithms();
    struct arena arena = {0};
    struct digest md5 = digest_create_checksum("MD5");
    ck_assert(text_is(digest_of(&md5, &arena, TEXT("abc")), "900150983cd24fb0d6963f7d28e17f72"));
    ck_assert_ptr_null(digest_create("MD5").state);
    ck_assert_ptr_null(digest_create_checksum("no such hash").state);
    ck_assert_uint_eq(ERR_peek_error(), 0);
    digest_destroy(&md5);
    arena_free(&arena);
    restore_algorithms();
}

/* First SHA-256 is missing, and then only HMAC is. */
START_TEST(a_signature_that_cannot_be_computed_is_refused)
{
    struct http_header date = {"X-Amz-Date", "20270115T080000Z"};
    struct http_request request = {
        .method = "POST", .path = "/", .query = "", .headers = &date, .header_count = 1};
    struct signature signature;
    ck_assert(signature_parse(
        TEXT("AWS4-HMAC-SHA256 Credential=key/20270115/here/sqs/aws4_request, SignedHeaders=host, "
             "Signature=0000000000000000000000000000000000000000000000000000000000000000"),
        &signature));
    withhold_algorithms();
    struct arena arena = {0};
    struct digest sha256 = _i ? digest_create_checksum("SHA256") : digest_create("SHA256");
    struct signature_check check = {&request, TEXT("secret"), 1800000000, &sha256, &arena};
    struct sqs_error error = {0};
    ck_assert(!signature_verify(&signature, &check, &error));
    ck_assert_int_eq(error.code, ERROR_INTERNAL);
    ck_assert_uint_eq(ERR_peek_error(), 0);
    digest_destroy(&sha256);
    arena_free(&arena);
    restore_algorithms();
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, only_a_checksum_escapes_the_configuration);
    tcase_add_loop_test(tests, a_signature_that_cannot_be_computed_is_refused, 0, 2);
}
