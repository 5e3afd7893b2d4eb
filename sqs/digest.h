/* A hash function that is set up once, since that costs OpenSSL more than hashing a message. */
#ifndef SHARDQ_SQS_DIGEST_H
#define SHARDQ_SQS_DIGEST_H

#include "sqs/text.h"

#include <openssl/types.h>

struct digest {
    EVP_MD *function;
    EVP_MD_CTX *state;
};

/* `name` is OpenSSL's. */
struct digest digest_create(const char *name);
void digest_destroy(struct digest *digest);

void digest_add(struct digest *digest, struct slice bytes);
/* The hash, in hexadecimal, of all that was added since the last. */
struct slice digest_finish(struct digest *digest, struct arena *arena);
/* Adds and finishes. */
struct slice digest_of(struct digest *digest, struct arena *arena, struct slice bytes);

#endif
