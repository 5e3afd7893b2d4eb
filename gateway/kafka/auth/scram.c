#include "gateway/kafka/auth/scram.h"

#include "base/base64.h"
#include "base/invariant.h"
#include "base/text.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <uthash.h>

enum {
    ITERATIONS = 4096, /* the least that clients accept */
    HASHES = 2,
};

struct digest {
    uint8_t bytes[EVP_MAX_MD_SIZE];
    unsigned size;
};

struct scram_credential {
    struct digest source; /* of the id and the secret, so a key with a new secret has another */
    struct digest stored_key, server_key;
    UT_hash_handle hh;
};

static struct slice digest_slice(const struct digest *digest)
{
    return (struct slice){digest->bytes, digest->size};
}

static struct digest hmac(const EVP_MD *hash, struct slice key, struct slice text)
{
    struct digest mac = {0};
    INVARIANT(HMAC(hash, key.data, (int)key.size, text.data, text.size, mac.bytes, &mac.size));
    return mac;
}

static struct digest digest_of(const EVP_MD *hash, struct slice text)
{
    struct digest digest = {0};
    INVARIANT(EVP_Digest(text.data, text.size, digest.bytes, &digest.size, hash, NULL));
    return digest;
}

/* ---- Credentials */

static struct digest salt_of(const struct scram_server *server, struct slice user)
{
    return hmac(EVP_sha256(), (struct slice){server->seed, sizeof(server->seed)}, user);
}

void scram_server_free(struct scram_server *server)
{
    struct scram_credential *credential = server->credentials;
    HASH_CLEAR(hh, server->credentials);
    for (struct scram_credential *next; credential; credential = next) {
        next = credential->hh.next;
        OPENSSL_clear_free(credential, sizeof(*credential));
    }
}

static void derive(struct scram_credential *credential, const EVP_MD *hash, const char *secret,
                   struct digest salt)
{
    struct digest salted = {.size = (unsigned)EVP_MD_get_size(hash)};
    INVARIANT(PKCS5_PBKDF2_HMAC(secret, (int)strlen(secret), salt.bytes, (int)salt.size, ITERATIONS,
                                hash, (int)salted.size, salted.bytes));
    struct digest client_key = hmac(hash, digest_slice(&salted), slice_of_text("Client Key"));
    credential->stored_key = digest_of(hash, digest_slice(&client_key));
    credential->server_key = hmac(hash, digest_slice(&salted), slice_of_text("Server Key"));
    OPENSSL_cleanse(&salted, sizeof(salted));
    OPENSSL_cleanse(&client_key, sizeof(client_key));
}

/* Only reloads can leave more credentials than the keys have, and then all are dropped. */
static const struct scram_credential *credential_of(struct scram_server *server,
                                                    const struct access_keys *keys,
                                                    const struct access_key *key,
                                                    const EVP_MD *hash)
{
    struct digest source = hmac(hash, slice_of_text(key->secret), slice_of_text(key->id));
    struct scram_credential *credential;
    HASH_FIND(hh, server->credentials, &source, sizeof(source), credential);
    if (credential)
        return credential;
    if (HASH_COUNT(server->credentials) >= HASHES * keys->all.count)
        scram_server_free(server);
    credential = memory_must(OPENSSL_zalloc(sizeof(*credential)));
    credential->source = source;
    derive(credential, hash, key->secret, salt_of(server, slice_of_text(key->id)));
    HASH_ADD(hh, server->credentials, source, sizeof(source), credential);
    return credential;
}

/* ---- Messages, which are lists of name=value with commas between */

/* Takes the text up to the next comma, and the comma. */
static struct slice take_field(struct slice *text)
{
    const uint8_t *comma = text->size ? memchr(text->data, ',', text->size) : NULL;
    struct slice field = {text->data, comma ? (size_t)(comma - text->data) : text->size};
    size_t taken = field.size + (comma != NULL);
    *text = (struct slice){text->data + taken, text->size - taken};
    return field;
}

/* The result is empty unless the field has that name. */
static struct slice value_of(struct slice field, char name)
{
    bool named = field.size >= 2 && field.data[0] == (uint8_t)name && field.data[1] == '=';
    return named ? (struct slice){field.data + 2, field.size - 2} : (struct slice){0};
}

static void append_base64(struct buffer *out, struct slice bytes)
{
    char room[BASE64_ROOM(EVP_MAX_MD_SIZE)];
    struct slice text = base64_encode(bytes, room);
    buffer_append(out, text.data, text.size);
}

static bool decodes(struct slice text, uint8_t room[SCRAM_MESSAGE_BYTES], struct slice *bytes)
{
    return text.size && base64_decode(text, room, bytes);
}

/* An id has neither a comma nor an equals sign, so a user's name needs no unescaping. */
bool scram_begin(struct scram_exchange *exchange, const struct scram_server *server,
                 struct slice message, const uint8_t random[SCRAM_RANDOM_BYTES],
                 struct buffer *reply)
{
    if (!message.size || message.size > SCRAM_MESSAGE_BYTES)
        return false;
    struct slice rest = message;
    struct slice binding = take_field(&rest);
    struct slice acting_as = take_field(&rest);
    exchange->header_size = message.size - rest.size;
    struct slice user = value_of(take_field(&rest), 'n');
    struct slice nonce = value_of(take_field(&rest), 'r');
    if (binding.size != 1 || (*binding.data != 'n' && *binding.data != 'y') || !user.size ||
        !nonce.size || (acting_as.size && !slice_equal(value_of(acting_as, 'a'), user)))
        return false;
    exchange->user_at = (size_t)(user.data - message.data);
    exchange->user_size = user.size;

    struct buffer *transcript = &exchange->transcript;
    buffer_append(transcript, message.data, message.size);
    append_text(transcript, ",r=");
    exchange->nonce_at = transcript->size;
    buffer_append(transcript, nonce.data, nonce.size);
    append_base64(transcript, (struct slice){random, SCRAM_RANDOM_BYTES});
    exchange->nonce_size = transcript->size - exchange->nonce_at;
    struct digest salt = salt_of(server, user);
    append_text(transcript, ",s=");
    append_base64(transcript, digest_slice(&salt));
    append_format(transcript, ",i=%d", ITERATIONS);
    buffer_append(reply, transcript->data + message.size + 1, transcript->size - message.size - 1);
    return true;
}

/* librdkafka before 2.6.1 puts its own nonce in front of the combined one, and Kafka allows that.
 * The proof covers the server's nonce all the same. */
static bool continues(const struct scram_exchange *exchange, struct slice message)
{
    uint8_t room[SCRAM_MESSAGE_BYTES];
    struct slice header;
    if (!decodes(value_of(take_field(&message), 'c'), room, &header) ||
        !slice_equal(header, (struct slice){exchange->transcript.data, exchange->header_size}))
        return false;
    struct slice nonce = value_of(take_field(&message), 'r');
    return nonce.data && nonce.size >= exchange->nonce_size &&
           memcmp(nonce.data + nonce.size - exchange->nonce_size,
                  exchange->transcript.data + exchange->nonce_at, exchange->nonce_size) == 0;
}

static bool proves(const struct scram_credential *credential, const EVP_MD *hash,
                   struct slice signed_text, struct slice proof)
{
    struct digest client_key = hmac(hash, digest_slice(&credential->stored_key), signed_text);
    if (proof.size != client_key.size)
        return false;
    for (size_t i = 0; i < proof.size; i++)
        client_key.bytes[i] ^= proof.data[i];
    struct digest stored_key = digest_of(hash, digest_slice(&client_key));
    OPENSSL_cleanse(&client_key, sizeof(client_key));
    return CRYPTO_memcmp(stored_key.bytes, credential->stored_key.bytes, stored_key.size) == 0;
}

const struct access_key *scram_finish(struct scram_exchange *exchange, struct scram_server *server,
                                      const struct access_keys *keys, struct slice message,
                                      struct buffer *reply)
{
    bool sized = message.size && message.size <= SCRAM_MESSAGE_BYTES;
    const uint8_t *comma = sized ? memrchr(message.data, ',', message.size) : NULL;
    if (!comma)
        return NULL;
    struct slice unproved = {message.data, (size_t)(comma - message.data)};
    struct slice last = {comma + 1, message.size - unproved.size - 1};
    struct buffer *transcript = &exchange->transcript;
    const struct access_key *key = access_find(
        keys, (struct slice){transcript->data + exchange->user_at, exchange->user_size});
    uint8_t room[SCRAM_MESSAGE_BYTES];
    struct slice proof;
    if (!continues(exchange, unproved) || !decodes(value_of(last, 'p'), room, &proof) || !key)
        return NULL;

    append_text(transcript, ",");
    buffer_append(transcript, unproved.data, unproved.size);
    struct slice signed_text = {transcript->data + exchange->header_size,
                                transcript->size - exchange->header_size};
    const struct scram_credential *credential = credential_of(server, keys, key, exchange->hash);
    if (!proves(credential, exchange->hash, signed_text, proof))
        return NULL;
    struct digest signature =
        hmac(exchange->hash, digest_slice(&credential->server_key), signed_text);
    append_text(reply, "v=");
    append_base64(reply, digest_slice(&signature));
    return key;
}
