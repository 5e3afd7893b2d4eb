#include "proto/delays.h"

#include "proto/batch.h"
#include "proto/limits.h"
#include "proto/settings.h"

#define OUTLASTS "a message's delay does not end before the queue's --ttl, so "
#define NACK_OUTLASTS "a nack's delay does not end before its message reaches the --ttl, so "
#define REMEDY "; shorten the delay, or raise --ttl"

struct delay_verdict delays_judge_batch(const Wire__Settings *settings, const Wire__Batch *batch,
                                        uint64_t now_ms)
{
    uint64_t ttl_ms = settings->ttl_ms;
    if (!ttl_ms)
        return (struct delay_verdict){0};
    bool default_outlasts = settings_delay_ms(settings) >= ttl_ms;
    bool outlasts = default_outlasts && !batch->n_delays_ms;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; batch->n_delays_ms && batch_next(&cursor, &row);) {
        if (row.due_at_ms >= now_ms + ttl_ms ||
            (row.delay_ms >= ttl_ms && row.delay_ms > LIMIT_SHORT_DELAY_MS))
            return (struct delay_verdict){.refusal = OUTLASTS "it could not be delivered" REMEDY};
        outlasts |= row.delay_ms ? row.delay_ms >= ttl_ms : default_outlasts && !row.due_at_ms;
    }
    if (!outlasts)
        return (struct delay_verdict){0};
    return (struct delay_verdict){.warning = settings->dead_letter.len
                                                 ? OUTLASTS "it will be dead-lettered" REMEDY
                                                 : OUTLASTS "it will expire undelivered" REMEDY};
}

struct delay_verdict delays_judge_nack(const Wire__Settings *settings, uint64_t due_age_ms)
{
    if (!settings->ttl_ms || due_age_ms < settings->ttl_ms)
        return (struct delay_verdict){0};
    return (struct delay_verdict){.warning = settings->dead_letter.len
                                                 ? NACK_OUTLASTS "it will be dead-lettered" REMEDY
                                                 : NACK_OUTLASTS "it will not come back" REMEDY};
}
