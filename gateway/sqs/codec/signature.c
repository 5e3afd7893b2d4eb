#include "gateway/sqs/codec/signature.h"

#include "base/text.h"
#include "base/vector.h"
#include "gateway/sqs/codec/params.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

enum {
    MOST_SIGNED_HEADERS = 64
};

static struct slice trim(struct slice text)
{
    while (text.size && isblank(text.data[0]))
        text = text_from(text, 1);
    while (text.size && isblank(text.data[text.size - 1]))
        text.size--;
    return text;
}

bool signature_parse(struct slice authorization, struct signature *signature)
{
    *signature = (struct signature){0};
    if (!text_is(text_cut(&authorization, ' '), ALGORITHM))
        return false;
    while (authorization.size) {
        struct slice value = trim(text_cut(&authorization, ','));
        struct slice name = text_cut(&value, '=');
        if (text_is(name, "Credential")) {
            signature->key_id = text_cut(&value, '/');
            signature->scope = value;
        } else if (text_is(name, "SignedHeaders")) {
            signature->signed_headers = value;
        } else if (text_is(name, "Signature")) {
            signature->hex = value;
        }
    }
    struct slice rest = signature->scope;
    signature->date = text_cut(&rest, '/');
    signature->region = text_cut(&rest, '/');
    return text_is(rest, "sqs/aws4_request") && signature->key_id.size &&
           signature->signed_headers.size && signature->hex.size == 2 * SHA256_DIGEST_LENGTH;
}

/* ---- The canonical request */

static const char *uri_encode(struct arena *arena, struct slice text, const char *unreserved)
{
    char *out = memory_must(arena_allocate(arena, 3 * text.size + 1));
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        bool plain = text_is_word((struct slice){text.data + i, 1}, unreserved);
        size += (size_t)snprintf(out + size, 4, plain ? "%c" : "%%%02X", text.data[i]);
    }
    out[size] = '\0';
    return out;
}

struct query_pair {
    const char *name, *value;
};

static int by_name_and_value(const void *first, const void *second)
{
    const struct query_pair *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->value, b->value);
}

/* A broken escape needs no care here: parsing refuses the request. */
static void put_query(struct buffer *out, struct arena *arena, const char *query)
{
    VECTOR(struct query_pair) pairs = {0};
    for (struct slice rest = text_copy(arena, slice_of_text(query)); rest.size;) {
        struct slice value = text_cut(&rest, '&');
        struct slice name = text_cut(&value, '=');
        text_unescape_url(&name);
        text_unescape_url(&value);
        VECTOR_PUSH(&pairs, (struct query_pair){uri_encode(arena, name, "-_.~"),
                                                uri_encode(arena, value, "-_.~")});
    }
    if (pairs.count)
        qsort(pairs.items, pairs.count, sizeof(*pairs.items), by_name_and_value);
    VECTOR_EACH (pair, &pairs)
        append_format(out, "%s%s=%s", pair == pairs.items ? "" : "&", pair->name, pair->value);
    VECTOR_FREE(&pairs);
}

static void put_header(struct buffer *out, const struct http_request *request, struct slice name)
{
    buffer_append(out, name.data, name.size);
    append_text(out, ":");
    for (size_t i = 0, found = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        if (!text_is_in_any_case(name, header->name))
            continue;
        append_text(out, found++ ? "," : "");
        struct slice value = trim(slice_of_text(header->value));
        for (size_t at = 0; at < value.size; at++)
            if (!isblank(value.data[at]) || !isblank(value.data[at + 1]))
                *buffer_extend(out, 1) = isblank(value.data[at]) ? ' ' : value.data[at];
    }
    append_text(out, "\n");
}

static struct slice hash_request(const struct signature *signature,
                                 const struct signature_check *check)
{
    const struct http_request *request = check->request;
    struct slice signed_headers = signature->signed_headers;
    struct slice body_hash =
        digest_of(check->sha256, check->arena, (struct slice){request->body, request->body_size});
    struct buffer out = {0};
    append_format(&out, "%s\n%s\n", request->method,
                  uri_encode(check->arena, slice_of_text(request->path), "-_.~/"));
    put_query(&out, check->arena, request->query);
    append_text(&out, "\n");
    for (struct slice names = signed_headers; names.size;)
        put_header(&out, request, text_cut(&names, ';'));
    append_format(&out, "\n%.*s\n%.*s", (int)signed_headers.size, (const char *)signed_headers.data,
                  QUOTED(body_hash));
    struct slice hash = digest_of(check->sha256, check->arena, buffer_slice(&out));
    buffer_free(&out);
    return hash;
}

/* ---- The signature */

/* `key` may lie in `mac`. The result is empty if OpenSSL refuses, or if `key` is. */
static struct slice sign(struct slice key, struct slice text, uint8_t mac[SHA256_DIGEST_LENGTH])
{
    uint8_t result[SHA256_DIGEST_LENGTH];
    if (!key.size ||
        !HMAC(EVP_sha256(), key.data, (int)key.size, text.data, text.size, result, NULL)) {
        ERR_clear_error();
        return (struct slice){0};
    }
    return (struct slice){memcpy(mac, result, sizeof(result)), sizeof(result)};
}

/* Writes what the signature should be. False if OpenSSL's configuration forbids computing it. */
static bool compute(const struct signature *signature, const struct signature_check *check,
                    struct slice time, uint8_t hex[2 * SHA256_DIGEST_LENGTH])
{
    if (!check->sha256->state)
        return false;
    uint8_t mac[SHA256_DIGEST_LENGTH];
    struct slice key = text_format(check->arena, "AWS4%.*s", (int)check->secret.size,
                                   (const char *)check->secret.data);
    for (struct slice scope = signature->scope; scope.size;)
        key = sign(key, text_cut(&scope, '/'), mac);
    struct slice hash = hash_request(signature, check);
    struct slice to_sign =
        text_format(check->arena, ALGORITHM "\n%.*s\n%.*s\n%.*s", QUOTED(time),
                    (int)signature->scope.size, (const char *)signature->scope.data, QUOTED(hash));
    struct slice result = sign(key, to_sign, mac);
    text_write_hex(result, hex);
    return result.size != 0;
}

/* Whether the signature covers every header that decides what the request does. */
static bool covers_enough(const struct signature *signature, const struct http_request *request)
{
    bool host = false;
    bool target = !http_request_header(request, "X-Amz-Target").size;
    size_t count = 0;
    for (struct slice names = signature->signed_headers; names.size; count++) {
        struct slice name = text_cut(&names, ';');
        host |= text_is(name, "host");
        target |= text_is(name, "x-amz-target");
    }
    return host && target && count <= MOST_SIGNED_HEADERS;
}

static bool read_time(struct arena *arena, struct slice text, int64_t *seconds)
{
    struct tm parts = {0};
    const char *end = strptime((const char *)text_copy(arena, text).data, "%Y%m%dT%H%M%SZ", &parts);
    *seconds = timegm(&parts);
    return end && !*end && text.size == sizeof("20250101T000000Z") - 1;
}

bool signature_verify(const struct signature *signature, const struct signature_check *check,
                      struct sqs_error *error)
{
    struct slice time = http_request_header(check->request, "X-Amz-Date");
    int64_t seconds;
    if (!read_time(check->arena, time, &seconds) || !covers_enough(signature, check->request))
        return ERROR_SET(error, check->arena, ERROR_INCOMPLETE_SIGNATURE,
                         "a signed request needs an X-Amz-Date such as 20250101T000000Z, and its "
                         "SignedHeaders must name host and any x-amz-target, and at most %d in all",
                         MOST_SIGNED_HEADERS);
    uint8_t hex[2 * SHA256_DIGEST_LENGTH];
    if (!compute(signature, check, time, hex))
        return ERROR_SET(error, check->arena, ERROR_INTERNAL,
                         "this node cannot check signatures, since its OpenSSL configuration "
                         "offers no HMAC-SHA256; activate a provider that has it");
    if (!slice_equal(signature->date, (struct slice){time.data, sizeof("20250101") - 1}) ||
        CRYPTO_memcmp(hex, signature->hex.data, sizeof(hex)) != 0)
        return ERROR_SET(error, check->arena, ERROR_SIGNATURE_DOES_NOT_MATCH,
                         "the signature is wrong; check the secret access key, and that no proxy "
                         "changes the Host header");
    int64_t skew = seconds - (int64_t)check->now_seconds;
    if (llabs(skew) > SIGNATURE_SKEW_SECONDS)
        return ERROR_SET(error, check->arena, ERROR_REQUEST_EXPIRED,
                         "the request's time is %lld s %s the server's, and may be %d s at most; "
                         "set the clocks",
                         llabs(skew), skew < 0 ? "behind" : "ahead of", SIGNATURE_SKEW_SECONDS);
    return true;
}
