/* AWS Signature Version 4, as it comes in an Authorization header. */
#pragma once

#include "gateway/core/http.h"
#include "gateway/sqs/codec/digest.h"
#include "gateway/sqs/codec/error.h"

enum {
    SIGNATURE_SKEW_SECONDS = 15 * 60
};

/* It points into the header. */
struct signature {
    struct slice key_id;
    struct slice scope; /* date/region/service/aws4_request */
    struct slice date, region;
    struct slice signed_headers;
    struct slice hex;
};

/* False unless the header has the form, and is for SQS. */
bool signature_parse(struct slice authorization, struct signature *signature);

struct signature_check {
    const struct http_request *request; /* before its body is parsed */
    struct slice secret;
    uint64_t now_seconds;
    struct digest *sha256;
    struct arena *arena;
};

/* Whether the request is as the holder of the secret signed it, at about this time. */
bool signature_verify(const struct signature *signature, const struct signature_check *check,
                      struct sqs_error *error);
