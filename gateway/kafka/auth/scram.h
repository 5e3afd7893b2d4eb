/* The server's side of SCRAM (RFC 5802 and RFC 7677), without channel binding. A user is an access
 * key's id, and the password is its secret.
 *
 * The costly step, PBKDF2, depends only on a secret and its salt. Its result is kept, so whatever
 * strangers send, it runs once for each key and hash. An id that is no key's gets a salt like any
 * other, and fails only at its proof. */
#pragma once

#include "security/access/access.h"

#include <openssl/evp.h>

enum {
    SCRAM_MESSAGE_BYTES = 1024, /* at most, from a client */
    SCRAM_RANDOM_BYTES = 24,
};

/* What a node keeps between logins. Fill `seed` with random bytes, and leave the rest zero. */
struct scram_server {
    uint8_t seed[SCRAM_RANDOM_BYTES];
    struct scram_credential *credentials;
};

/* One login. Set `hash`, and leave the rest zero. */
struct scram_exchange {
    const EVP_MD *hash;
    struct buffer transcript; /* the client's first message, and what has followed it */
    size_t header_size;       /* of that message's GS2 header, which is not signed */
    size_t user_at, user_size, nonce_at, nonce_size; /* in the transcript */
};

/* Takes the client's first message, and appends the server's to `reply`. False if it is malformed,
 * or asks for what is not offered. */
bool scram_begin(struct scram_exchange *exchange, const struct scram_server *server,
                 struct slice message, const uint8_t random[SCRAM_RANDOM_BYTES],
                 struct buffer *reply);
/* Takes the client's final message. If its proof is right, this appends the server's own proof to
 * `reply`, and returns the key. Otherwise it returns NULL. */
const struct access_key *scram_finish(struct scram_exchange *exchange, struct scram_server *server,
                                      const struct access_keys *keys, struct slice message,
                                      struct buffer *reply);

void scram_server_free(struct scram_server *server);
