/* An access key as it is written, ID:SECRET, and how its holder shows that it has the secret
 * without sending it. docs/protocol.md describes the exchange. */
#pragma once

#include "base/bytes.h"
#include "proto/limits.h"

enum {
    SECRET_LEAST_BYTES = 16,
    SECRET_MOST_BYTES = 128,
    NONCE_BYTES = 32,
    PROOF_BYTES = 32,
};

#define CLIENT_HEADING "shardq client\n"

/* NULL, or what is wrong with the text, in words that repeat none of it. */
const char *key_text_split(struct slice text, char id[LIMIT_NAME_BYTES + 1],
                           char secret[SECRET_MOST_BYTES + 1]);

struct proof {
    uint8_t mac[PROOF_BYTES];
};

/* HMAC-SHA256 of the heading and the nonces. False if those are too long, or memory runs out. */
bool proof_make(struct proof *proof, const char *secret, const char *heading, struct slice nonces);
/* In constant time. */
bool proof_matches(const struct proof *proof, struct slice mac);
