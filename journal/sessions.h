/* A partition's sessions, and the answers that their clients may still ask for again. */
#pragma once

#include "base/bytes.h"
#include "base/vector.h"
#include "proto/arena.h"
#include "proto/client.pb-c.h"
#include "proto/journal.pb-c.h"
#include "proto/limits.h"

#include <uthash.h>

/* A producer that numbers its own messages has a session too, under its id with this bit. */
#define PRODUCER_SESSION_BIT (UINT64_C(1) << 63)

enum {
    PRODUCER_BATCHES = 5, /* whose answers its session keeps */
};

struct kept_answer {
    uint64_t number;
    uint8_t *encoded; /* a journal.Answer */
    uint32_t size;
    bool journalled;
};

/* A session numbers its enqueues apart from its other requests. This is one of the two series. */
struct answers {
    uint64_t settled;
    VECTOR(struct kept_answer) kept; /* by number, all above `settled` */
};

struct session_state {
    UT_hash_handle hh;
    struct session_state *prev, *next;
    uint64_t id;
    uint64_t access_key; /* a fingerprint of the access key that opened it, or 0 */
    uint64_t heard_ms;
    uint64_t opened_at; /* for a producer's that this owner has opened: where in the journal */
    struct answers enqueues;
    struct answers others;
    /* Once an enqueue is refused so is every later one, or they would overtake it. */
    Wire__Status refusal;
    char *refusal_error;
    uint16_t idle_periods; /* for which a producer's has outlasted SESSION_IDLE_MS */
    uint8_t client_size;
    uint8_t client[LIMIT_NAME_BYTES];
};

/* Work that visits every session, oldest first, over as many steps as it needs. */
enum session_walk {
    WALK_FOR_SNAPSHOT,
    WALK_FOR_TRIMMING,
    SESSION_WALKS,
};

struct sessions {
    struct session_state *by_id;
    struct session_state *quietest; /* a list, by when they were last heard */
    uint32_t opened;                /* in this term */
    struct {
        bool begun;
        struct session_state *next;
    } walks[SESSION_WALKS];
    _Atomic size_t *used_bytes; /* the budget that they count towards */
};

void sessions_open(struct sessions *sessions, uint64_t id, uint64_t access_key, struct slice client,
                   uint64_t now_ms);
void sessions_close(struct sessions *sessions, struct session_state *session);
struct session_state *sessions_find(const struct sessions *sessions, uint64_t id);
void sessions_hear(struct sessions *sessions, struct session_state *session, uint64_t now_ms);

/* The walk's next session, which is the first if it has not begun. After NULL, it goes on with
 * those that are opened later. */
struct session_state *sessions_walk(struct sessions *sessions, enum session_walk walk);
void sessions_end_walk(struct sessions *sessions, enum session_walk walk);

/* Keeps a copy, in place of any under that number, unless the number is settled. */
void answers_keep(struct sessions *sessions, struct answers *answers, uint64_t number,
                  struct slice encoded, bool journalled);
void answers_settle(struct sessions *sessions, struct answers *answers, uint64_t settled);
const struct kept_answer *answers_find(const struct answers *answers, uint64_t number);

/* The highest number that has run or is settled. */
uint64_t answers_highest(const struct answers *answers);

/* The caller frees `data`. */
ProtobufCBinaryData answer_encode(const Journal__Answer *answer);
const Journal__Answer *answer_decode(struct arena *arena, const struct kept_answer *kept);
