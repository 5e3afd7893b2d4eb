/* A hash function that is set up once and reused, because setting one up costs OpenSSL more than
 * hashing a message does. */
#pragma once

#include "gateway/sqs/codec/text.h"

#include <openssl/types.h>

/* It is all zeros if OpenSSL does not offer the function. */
struct digest {
    OSSL_LIB_CTX *library; /* NULL for the process's own */
    EVP_MD *function;
    EVP_MD_CTX *state;
};

/* For a hash that security rests on. It obeys the system's OpenSSL configuration, such as FIPS
 * mode. `name` is OpenSSL's. */
struct digest digest_create(const char *name);
/* For a hash that only checks or names a message. It comes from a library context of its own,
 * which reads no configuration, so the rules for the rest of the process stay as they are. */
struct digest digest_create_checksum(const char *name);
void digest_destroy(struct digest *digest);

void digest_add(struct digest *digest, struct slice bytes);
/* Returns the hash, in hexadecimal, of all that was added since the last call. */
struct slice digest_finish(struct digest *digest, struct arena *arena);
/* Adds and finishes. */
struct slice digest_of(struct digest *digest, struct arena *arena, struct slice bytes);
