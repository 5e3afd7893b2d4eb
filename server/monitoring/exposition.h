/* Prometheus' text format. A family is begun once, and then gets all its samples. */
#pragma once

#include "base/durations.h"
#include "base/text.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* All zero is empty. */
struct exposition {
    struct buffer text;
    const char *family;
    struct buffer labels; /* of the next sample */
};

/* A name that ends in _total is a counter's, in _duration_seconds a histogram's, and any other a
 * gauge's. It is borrowed until the next family. */
void expose_family(struct exposition *page, const char *name, const char *help);
void expose_label(struct exposition *page, const char *name, struct slice value);

/* Each of these takes the labels given since the last. */
void expose_count(struct exposition *page, uint64_t value);
void expose_thousandths(struct exposition *page, uint64_t value);
/* Buckets below `least_us` are left out, and what they hold counts in the next. */
void expose_durations(struct exposition *page, const struct durations *durations,
                      uint64_t least_us);

/* A family of one sample. */
void expose(struct exposition *page, const char *name, const char *help, uint64_t value);

void exposition_free(struct exposition *page);
