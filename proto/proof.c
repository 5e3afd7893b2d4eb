#include "proto/proof.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

enum {
    STATEMENT_BYTES = 512
};

static bool secret_valid(struct slice secret)
{
    for (size_t i = 0; i < secret.size; i++)
        if (!name_valid(secret.data + i, 1) && !memchr("+/=", secret.data[i], 3))
            return false;
    return secret.size >= SECRET_LEAST_BYTES && secret.size <= SECRET_MOST_BYTES;
}

const char *key_text_split(struct slice text, char id[LIMIT_NAME_BYTES + 1],
                           char secret[SECRET_MOST_BYTES + 1])
{
    const uint8_t *colon = text.size ? memchr(text.data, ':', text.size) : NULL;
    if (!colon)
        return "an access key is written ID:SECRET, as `shardq key create` prints it";
    size_t id_size = (size_t)(colon - text.data);
    struct slice rest = {colon + 1, text.size - id_size - 1};
    if (!name_valid(text.data, id_size))
        return "an access key's id is " NAME_RULE;
    if (!secret_valid(rest))
        return "an access key's secret is 16 to 128 characters of A-Z a-z 0-9 _ . - + / =, right "
               "after the colon";
    *(char *)mempcpy(id, text.data, id_size) = '\0';
    *(char *)mempcpy(secret, rest.data, rest.size) = '\0';
    return NULL;
}

bool proof_make(struct proof *proof, const char *secret, const char *heading, struct slice nonces)
{
    uint8_t statement[STATEMENT_BYTES];
    struct slice start = slice_of_text(heading);
    if (!nonces.size || start.size + nonces.size > sizeof(statement))
        return false;
    memcpy(mempcpy(statement, start.data, start.size), nonces.data, nonces.size);
    return HMAC(EVP_sha256(), secret, (int)strlen(secret), statement, start.size + nonces.size,
                proof->mac, NULL) != NULL;
}

bool proof_matches(const struct proof *proof, struct slice mac)
{
    return mac.size == PROOF_BYTES && CRYPTO_memcmp(proof->mac, mac.data, PROOF_BYTES) == 0;
}
