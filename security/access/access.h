/* Access keys, and what each may do. A set of keys is parsed from the text of an auth file, a key
 * to a line, and never changes:
 *
 *     billing:SECRET  produce=invoices,audit-*  consume=orders/billing
 *     nodes:SECRET    member
 *
 * No message made here repeats a word of the file, since any word could be a misplaced secret. */
#pragma once

#include "base/vector.h"
#include "proto/operations.h"
#include "proto/proof.h"

enum {
    ACCESS_FILE_BYTES = 1 << 20,
    CLIENT_ADDRESS_BYTES = 64, /* an IP address as text, with its zone */
};

struct access_grant {
    char pattern[LIMIT_NAME_BYTES + 1]; /* a queue's name, in which * stands for any text */
    char group[LIMIT_NAME_BYTES + 1]; /* likewise the groups that may be consumed; empty for all */
    unsigned rights;
};

struct access_key {
    char id[LIMIT_NAME_BYTES + 1];
    char secret[SECRET_MOST_BYTES + 1];
    uint64_t mark;       /* stands for the id, in a session or a forwarded request; never 0 */
    bool member;         /* it may send what nodes send each other */
    unsigned everywhere; /* the rights that it has by the pattern "*" */
    VECTOR(struct access_grant) grants;
    unsigned line;
};

struct access_keys {
    VECTOR(struct access_key) all;   /* by mark */
    const struct access_key *member; /* the first member key, with which this node calls others */
};

struct access_error {
    char text[256];
};

/* NULL, with the line and the remedy in `error`, if anything is wrong or there is no key. */
struct access_keys *access_parse(struct slice text, struct access_error *error);
/* NULL is allowed. */
void access_free(struct access_keys *keys);

/* Each is NULL if there is no such key. A key lasts as long as its set. */
const struct access_key *access_find(const struct access_keys *keys, struct slice id);
const struct access_key *access_find_mark(const struct access_keys *keys, uint64_t mark);
/* Finds the key that `text` gives as ID:SECRET. The secret is compared in constant time. */
const struct access_key *access_log_in(const struct access_keys *keys, struct slice text);

/* The key's rights to a queue, as a set of enum access_right. ACCESS_CONSUME is among them if it
 * holds for `group`, or if that is empty, for every group. NULL, which stands for any caller of a
 * node without keys, has them all. */
unsigned access_rights(const struct access_key *key, struct slice queue, struct slice group);
/* The same, but with ACCESS_CONSUME if that holds for at least one group. */
unsigned access_rights_in_some_group(const struct access_key *key, struct slice queue);
/* The rights that it has to at least one queue, with ACCESS_CONSUME if that holds for `group`. */
unsigned access_rights_in_some_queue(const struct access_key *key, struct slice group);

/* Whether the key has any of `rights` in every group: of that queue, or of every queue and so to
 * the cluster. */
bool access_allows(const struct access_key *key, unsigned rights, struct slice queue);
bool access_allows_everywhere(const struct access_key *key, unsigned rights);

/* Whether they have the same secret and the same rights. */
bool access_same(const struct access_key *a, const struct access_key *b);

/* Fills in a grant's patterns from QUEUE, or for ACCESS_CONSUME alone from QUEUE/GROUP. Returns
 * NULL, or what is wrong with the text. */
const char *access_grant_parse(struct access_grant *grant, enum access_right right,
                               struct slice text);
/* Returns the auth file's word for the lowest of these rights. */
const char *access_right_name(unsigned rights);
uint64_t access_mark_of(struct slice id);
