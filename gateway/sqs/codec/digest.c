#include "gateway/sqs/codec/digest.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <openssl/err.h>
#include <openssl/evp.h>

static struct digest fetch(OSSL_LIB_CTX *library, const char *name, const char *properties)
{
    struct digest digest = {library, EVP_MD_fetch(library, name, properties),
                            memory_must(EVP_MD_CTX_new())};
    if (!digest.function || !EVP_DigestInit_ex2(digest.state, digest.function, NULL)) {
        digest_destroy(&digest);
        /* TLS reads this thread's queue of errors, and would take these for its own. */
        ERR_clear_error();
    }
    return digest;
}

struct digest digest_create(const char *name)
{
    return fetch(NULL, name, NULL);
}

struct digest digest_create_checksum(const char *name)
{
    /* "-fips" drops that property, for a build of OpenSSL that sets it in every context. */
    return fetch(memory_must(OSSL_LIB_CTX_new()), name, "-fips");
}

void digest_destroy(struct digest *digest)
{
    EVP_MD_CTX_free(digest->state);
    EVP_MD_free(digest->function);
    OSSL_LIB_CTX_free(digest->library);
    *digest = (struct digest){0};
}

void digest_add(struct digest *digest, struct slice bytes)
{
    INVARIANT(EVP_DigestUpdate(digest->state, bytes.data, bytes.size));
}

struct slice digest_finish(struct digest *digest, struct arena *arena)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    INVARIANT(EVP_DigestFinal_ex(digest->state, hash, &size) &&
              EVP_DigestInit_ex2(digest->state, digest->function, NULL));
    uint8_t *hex = memory_must(arena_allocate(arena, 2 * size));
    text_write_hex((struct slice){hash, size}, hex);
    return (struct slice){hex, 2 * size};
}

struct slice digest_of(struct digest *digest, struct arena *arena, struct slice bytes)
{
    digest_add(digest, bytes);
    return digest_finish(digest, arena);
}
