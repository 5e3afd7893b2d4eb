/* The settings of a queue, and all that the server, the clients and the command line know of each.
 *
 * client.proto gives a setting its field in Settings, and one row in settings.c gives it its type,
 * default, limits and help. Checking and merging on the server, the flags of `queue create` and
 * `queue update`, `queue show`, the man page and the C client's access by name all follow this
 * table, so a new setting needs no change there. Labels are a list, and have no row. */
#pragma once

#include "base/bytes.h"
#include "proto/client.pb-c.h"

enum {
    DEFAULT_LEASE_MS = 30 * 1000,
    DEFAULT_DEDUP_WINDOW_MS = 5 * 60 * 1000,
};

enum setting_type {
    SETTING_SWITCH,   /* a bool */
    SETTING_NUMBER,   /* a uint32 or uint64 */
    SETTING_DURATION, /* the same, in milliseconds; its name ends in _ms */
    SETTING_SIZE,     /* the same, in bytes */
    SETTING_QUEUE,    /* bytes: the name of a queue, or empty */
};

struct setting {
    /* The field's name, which is also its name in JSON. Its flag has dashes, and no "_ms". */
    const char *name;
    enum setting_type type;
    /* It cannot be changed once the queue exists. */
    bool fixed;
    /* The cluster format that a value other than 0 needs, or 0 if every format has it. If
     * the setting is older than that format, values up to `first_most` do not need it. */
    uint32_t format;
    uint64_t first_most;
    /* What a new queue gets. A queue that is older than the setting has 0. */
    uint64_t initial;

    /* The server answers a value outside these limits, or an invalid name, with `refusal`. If
     * `most` is 0, the limit is that of the field's type. */
    uint64_t least;
    uint64_t most;
    const char *refusal;
    /* The command line treats a value past a limit as wrong usage, unless it is told here to send
     * the value and show the server's refusal. */
    bool send_below_least;
    bool send_above_most;

    /* The flag's help. A setting without it has commands of its own: it gets no flag, and is not
     * among the "settings" of `queue show --json`. */
    const char *help;
    /* With a label, `queue show` has a line for it: the value and then `unit`. It shows 0 as
     * `if_zero`, or leaves the line out if that is NULL. */
    const char *label;
    const char *unit;
    const char *if_zero;
};

/* In the order of the help and of `queue show`. The last row has no name. */
extern const struct setting queue_settings[];

/* A SETTING_QUEUE has `text`, and any other type has `number`. */
struct setting_value {
    uint64_t number;
    struct slice text;
};

/* NULL if this version has no such setting. */
const struct setting *setting_named(const char *name);
/* Its number in Settings, by which PutQueue.fields names it. */
uint32_t setting_field_number(const struct setting *setting);
/* The greatest number that its field can hold. */
uint64_t setting_capacity(const struct setting *setting);

/* Text is not copied in either direction. */
struct setting_value setting_get(const struct setting *setting, const Wire__Settings *from);
void setting_set(const struct setting *setting, Wire__Settings *to, struct setting_value value);

/* The queue's delay, which has two fields so that an earlier shardq never cuts it to 32 bits. The
 * row of delay_ms reads and writes both. */
uint64_t settings_delay_ms(const Wire__Settings *settings);

/* The settings of a new queue for which none were given. */
Wire__Settings settings_default(void);
