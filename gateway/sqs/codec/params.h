/* A request's parameters as a tree, the same whichever encoding they came in: it has the names and
 * the shape of the JSON one. Numbers and booleans are text, and a null is absent.
 *
 * The parsers unescape in place, so a tree points into its input, and has only its nodes in the
 * arena. Text may hold any bytes: whoever uses it checks it. */
#pragma once

#include "gateway/sqs/codec/text.h"

enum {
    PARAMS_MOST = 2048, /* a full batch, with ten attributes to a message, has under 500 */
    PARAMS_DEPTH = 8,
};

struct param {
    struct slice name; /* empty in a list */
    struct slice text;
    struct param *first, *last; /* its members; `last` holds only while they are being added */
    struct param *next;
    uint32_t count;
};

/* Start it as {.arena = arena}. */
struct params {
    struct arena *arena;
    struct param root;
    size_t count;
};

/* Each adds to the root. It returns NULL, or a static sentence on what is wrong with the input. */
const char *params_read_json(struct params *params, uint8_t *input, size_t size);
const char *params_read_query(struct params *params, uint8_t *input, size_t size);
/* Turns the numbered names into lists and maps. Call it after the last params_read_query(). */
const char *params_shape_query(struct params *params);

/* A new last member of `parent`, or NULL if there are too many. */
struct param *params_add(struct params *params, struct param *parent, struct slice name);

/* These take a NULL `parent` as one with no members. */
const struct param *param_find(const struct param *parent, const char *name);
/* Empty if it is absent. */
struct slice param_text(const struct param *parent, const char *name);
/* The first member of a list or map, or NULL. */
const struct param *param_members(const struct param *parent, const char *name);

#define EACH_MEMBER(member, parent, name) \
    for (const struct param *member = param_members(parent, name); member; member = member->next)
