/* The auth file, and what is asked of the keys in it. */
#include "tests/fuzz/fuzz.h"

#include "security/access/access.h"

#include <fnmatch.h>

enum {
    AUTH_FILE = 1 /* any other piece is a queue's name, or ID:SECRET */
};

void fuzz_seeds(void)
{
    piece_seed(AUTH_FILE, slice_of_text("\xef\xbb\xbf# keys\r\n"
                                        "a:0123456789abcdef produce=x, y-* Consume = *z*z\r\n"
                                        "b:0123456789+/=-_. admin=* monitor=q member # last"));
}

static void check_patterns(const struct access_key *key, struct slice queue)
{
    char *name = memory_must(strndup((const char *)queue.data, queue.size));
    unsigned expected = 0;
    VECTOR_EACH (grant, &key->grants) {
        /* A right in some groups lets its holder only look at the queue as a whole. */
        bool every_group = !*grant->group || strcmp(grant->group, "*") == 0;
        if (fnmatch(grant->pattern, name, 0) == 0)
            expected |= every_group ? grant->rights : ACCESS_MONITOR;
    }
    for (unsigned right = ACCESS_MONITOR; right <= ACCESS_ADMIN; right <<= 1)
        INVARIANT(access_allows(key, right, queue) == ((expected & right) != 0));
    free(name);
}

static void question(const struct access_keys *keys, struct slice text)
{
    const struct access_key *found = access_log_in(keys, text);
    INVARIANT(!found || text.size == strlen(found->id) + 1 + strlen(found->secret));
    VECTOR_EACH (key, &keys->all) {
        INVARIANT(access_find(keys, slice_of_text(key->id)) == key);
        INVARIANT(strlen(key->secret) >= SECRET_LEAST_BYTES && (key->member || key->grants.count));
        if (name_valid(text.data, text.size))
            check_patterns(key, text);
    }
}

void fuzz_one(struct slice input)
{
    struct access_keys *keys = NULL;
    for (struct piece piece; piece_next(&input, &piece);) {
        if (keys && piece.number != AUTH_FILE) {
            question(keys, piece.bytes);
            continue;
        }
        struct access_error error = {""};
        access_free(keys);
        keys = access_parse(piece.bytes, &error);
        INVARIANT(keys || *error.text);
        if (keys)
            question(keys, slice_of_text("y-zaz"));
    }
    access_free(keys);
}
