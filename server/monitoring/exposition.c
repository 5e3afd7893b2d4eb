#include "server/monitoring/exposition.h"

#include <fnmatch.h>
#include <stdio.h>

void expose_family(struct exposition *page, const char *name, const char *help)
{
    const char *type = fnmatch("?*_total", name, 0) == 0              ? "counter"
                       : fnmatch("?*_duration_seconds", name, 0) == 0 ? "histogram"
                                                                      : "gauge";
    append_format(&page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    page->family = name;
}

void expose_label(struct exposition *page, const char *name, struct slice value)
{
    append_text(&page->labels, page->labels.size ? "," : "{");
    append_text(&page->labels, name);
    append_text(&page->labels, "=");
    append_quoted(&page->labels, value, false);
}

static void begin_sample(struct exposition *page, const char *suffix)
{
    append_text(&page->text, page->family);
    append_text(&page->text, suffix);
    buffer_append(&page->text, page->labels.data, page->labels.size);
    append_text(&page->text, page->labels.size ? "} " : " ");
}

static void write_count(struct exposition *page, const char *suffix, uint64_t value)
{
    begin_sample(page, suffix);
    append_number(&page->text, value);
    append_text(&page->text, "\n");
}

void expose_count(struct exposition *page, uint64_t value)
{
    write_count(page, "", value);
    page->labels.size = 0;
}

void expose_thousandths(struct exposition *page, uint64_t value)
{
    begin_sample(page, "");
    append_number(&page->text, value / 1000);
    append_text(&page->text, ".");
    for (unsigned digit = 100; digit; digit /= 10)
        append_number(&page->text, value / digit % 10);
    append_text(&page->text, "\n");
    page->labels.size = 0;
}

void expose_durations(struct exposition *page, const struct durations *durations, uint64_t least_us)
{
    size_t given = page->labels.size;
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= DURATION_BUCKETS; bucket++) {
        count += durations->counts[bucket];
        if (bucket < DURATION_BUCKETS && durations_bound_us(bucket) < least_us)
            continue;
        char bound[16] = "+Inf";
        if (bucket < DURATION_BUCKETS)
            snprintf(bound, sizeof(bound), "%g", (double)durations_bound_us(bucket) / 1e6);
        expose_label(page, "le", slice_of_text(bound));
        write_count(page, "_bucket", count);
        page->labels.size = given;
    }
    begin_sample(page, "_sum");
    append_format(&page->text, "%.6f\n", (double)durations->sum_us / 1e6);
    write_count(page, "_count", count);
    page->labels.size = 0;
}

void expose(struct exposition *page, const char *name, const char *help, uint64_t value)
{
    expose_family(page, name, help);
    expose_count(page, value);
}

void exposition_free(struct exposition *page)
{
    buffer_free(&page->text);
    buffer_free(&page->labels);
}
