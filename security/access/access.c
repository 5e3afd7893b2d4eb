#include "security/access/access.h"

#include "base/invariant.h"

#include <fnmatch.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

uint64_t access_mark_of(struct slice id)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    INVARIANT(SHA256(id.data, id.size, digest));
    return load_le(digest, sizeof(uint64_t)) | 1;
}

static int against_mark(const void *mark, const void *key)
{
    uint64_t wanted = *(const uint64_t *)mark;
    uint64_t own = ((const struct access_key *)key)->mark;
    return (wanted > own) - (wanted < own);
}

const struct access_key *access_find_mark(const struct access_keys *keys, uint64_t mark)
{
    return bsearch(&mark, keys->all.items, keys->all.count, sizeof(struct access_key),
                   against_mark);
}

const struct access_key *access_find(const struct access_keys *keys, struct slice id)
{
    const struct access_key *key = id.size ? access_find_mark(keys, access_mark_of(id)) : NULL;
    return key && slice_equal(slice_of_text(key->id), id) ? key : NULL;
}

/* Both secrets are padded with zeros to one length, so the comparison takes constant time. */
static bool same_secret(const struct access_key *a, const struct access_key *b)
{
    return CRYPTO_memcmp(a->secret, b->secret, sizeof(a->secret)) == 0;
}

const struct access_key *access_log_in(const struct access_keys *keys, struct slice text)
{
    struct access_key claimed = {0};
    if (key_text_split(text, claimed.id, claimed.secret))
        return NULL;
    const struct access_key *key = access_find(keys, slice_of_text(claimed.id));
    return key && same_secret(key, &claimed) ? key : NULL;
}

bool access_allows_everywhere(const struct access_key *key, unsigned rights)
{
    return key->everywhere & rights;
}

/* What is not a name is matched only by a lone star. */
static bool matches(const char *pattern, struct slice name)
{
    if (strcmp(pattern, "*") == 0)
        return true;
    if (!name.data || !name_valid(name.data, name.size))
        return false;
    char text[LIMIT_NAME_BYTES + 1];
    *(char *)mempcpy(text, name.data, name.size) = '\0';
    return fnmatch(pattern, text, 0) == 0;
}

/* A `queue` or `group` that is NULL matches every pattern. */
static unsigned rights_of(const struct access_key *key, const struct slice *queue,
                          const struct slice *group)
{
    if (!key)
        return ACCESS_MONITOR | ACCESS_PRODUCE | ACCESS_CONSUME | ACCESS_ADMIN;
    unsigned rights = key->everywhere;
    VECTOR_EACH (grant, &key->grants) {
        if (!(grant->rights & ~rights) || (queue && !matches(grant->pattern, *queue)))
            continue;
        bool in_group = !*grant->group || !group || matches(grant->group, *group);
        rights |= in_group ? grant->rights : ACCESS_MONITOR;
    }
    return rights;
}

unsigned access_rights(const struct access_key *key, struct slice queue, struct slice group)
{
    return rights_of(key, &queue, &group);
}

unsigned access_rights_in_some_group(const struct access_key *key, struct slice queue)
{
    return rights_of(key, &queue, NULL);
}

unsigned access_rights_in_some_queue(const struct access_key *key, struct slice group)
{
    return rights_of(key, NULL, &group);
}

bool access_allows(const struct access_key *key, unsigned rights, struct slice queue)
{
    return access_allows_everywhere(key, rights) ||
           (access_rights(key, queue, (struct slice){0}) & rights);
}

bool access_same(const struct access_key *a, const struct access_key *b)
{
    if (!same_secret(a, b) || a->member != b->member || a->grants.count != b->grants.count)
        return false;
    for (size_t i = 0; i < a->grants.count; i++)
        if (a->grants.items[i].rights != b->grants.items[i].rights ||
            strcmp(a->grants.items[i].pattern, b->grants.items[i].pattern) != 0 ||
            strcmp(a->grants.items[i].group, b->grants.items[i].group) != 0)
            return false;
    return true;
}

const char *access_right_name(unsigned rights)
{
    static const char *const names[] = {"monitor", "produce", "consume", "admin"};
    return names[__builtin_ctz(rights)];
}

void access_free(struct access_keys *keys)
{
    if (!keys)
        return;
    VECTOR_EACH (key, &keys->all) {
        OPENSSL_cleanse(key->secret, sizeof(key->secret));
        VECTOR_FREE(&key->grants);
    }
    VECTOR_FREE(&keys->all);
    free(keys);
}
