/* One queue of the source, and whatever has its name at the target.
 *
 * A pair makes the copy, keeps its record like the source's, and has a stream for each partition
 * while the one is a copy of the other. It also carries out a planned switch that the copy's record
 * asks for. It never changes a queue that is not its own copy, and says so instead. */
#pragma once

#include "backup/mirror/stream.h"

#include <uthash.h>

/* A queue's record, as last seen. All zero is none. */
struct seen_queue {
    Wire__Queue *queue;
    struct arena arena;
    uint64_t answered_at_ms; /* when a call last told of it, which outranks an earlier listing */
    bool known;              /* a listing has shown it, or that there is none */
    bool expected;           /* the listing that is under way will show it if it exists */
    bool listed;             /* that listing has shown it */
};

struct pair {
    UT_hash_handle hh;
    struct sites *sites;
    char name[LIMIT_NAME_BYTES + 1];
    char copy_name[2 * LIMIT_NAME_BYTES + 1];
    bool named; /* it was asked for, so its absence is worth a word */
    struct seen_queue source, copy;

    struct client_call *call;
    enum {
        PAIR_DESCRIBING_SOURCE,
        PAIR_LOOKING_UP_SOURCE,
        PAIR_WRITING_COPY,
    } purpose; /* of that call */
    uint64_t resting_until_ms;

    struct stream_route route;
    VECTOR(struct stream) streams;
    uint64_t draining_since_ms; /* or 0 */
    uint64_t ended_at_ms;       /* when all of the copy was seen to have ended, or 0 */
    char said[SENTENCE_BYTES];
};

struct pair *pair_create(struct sites *sites, const char *name);
void pair_destroy(struct pair *self);

/* Takes what a listing that began then has shown of one site, which is NULL if it lacks the queue.
 */
void pair_see(struct seen_queue *seen, const Wire__Queue *queue, uint64_t since_ms);

void pair_step(struct pair *self);

/* As `has_arrived` of struct sites. */
bool pair_has_arrived(const struct pair *self, const Wire__Arrival *arrival, bool strictly);
