#include "sqs/digest.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <openssl/evp.h>

struct digest digest_create(const char *name)
{
    struct digest digest = {EVP_MD_fetch(NULL, name, NULL), memory_must(EVP_MD_CTX_new())};
    INVARIANT(digest.function && EVP_DigestInit_ex2(digest.state, digest.function, NULL));
    return digest;
}

void digest_destroy(struct digest *digest)
{
    EVP_MD_CTX_free(digest->state);
    EVP_MD_free(digest->function);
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
