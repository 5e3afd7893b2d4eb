/* Reading messages into a group's index. */
#pragma once

#include "journal/state.h"

enum finding {
    FOUND,        /* all that there is, or all that was asked for */
    FIND_WAITING, /* a read has yet to arrive */
    FIND_DAMAGED, /* see group->damaged_seq */
    FIND_ENDED,   /* only from scan_read_on() */
};

struct scan {
    uint64_t last;       /* it reads no new message after this one */
    size_t wanted;       /* it stops once it has met this many that may be ready */
    size_t weight;       /* or LIMIT_ANSWER_BYTES of them, unless `wanted` is SIZE_MAX */
    bool past_memory;    /* it goes on when the index is full */
    bool spares_keyless; /* it stops if all that is left would only wait behind those without a key
                          */
    bool keyless_blocked;

    size_t count;    /* of the messages that it has read */
    size_t unjudged; /* the new ones among them whose keys have yet to be loaded */
    struct key_queue *last_key;
};

/* Whether the index has used up its allowance. */
bool scan_index_is_full(const struct partition_state *self, const struct group *group);

/* The first message that the group may be handed, or that may lead to one, and that is not in the
 * index yet. */
uint64_t scan_first_unread(const struct group *group);
/* Whether scan_on() would read nothing, however much room there were. */
bool scan_has_ended(const struct partition_state *self, const struct group *group,
                    const struct scan *scan);

/* Reads the messages that have never been scanned. */
enum finding scan_new(struct partition_state *self, struct group *group, struct scan *scan);
/* Reads the woken messages and the ghosts, and then the new ones. */
enum finding scan_on(struct partition_state *self, struct group *group, struct scan *scan);
/* Reads all that is urgent. */
enum finding scan_urgent(struct partition_state *self, struct group *group);

/* Moves `seq` to the group's next message up to `last` and reads it, without indexing it. On
 * FIND_DAMAGED, the damaged one is the message after `seq`. */
enum finding scan_read_on(struct partition_state *self, const struct group *group, uint64_t *seq,
                          uint64_t last, struct stored_message *message);
