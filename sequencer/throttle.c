#include "sequencer/throttle.h"

#include "base/ranges.h"

enum {
    SECOND_MS = 1000,
    LEAST_WAIT_MS = 50, /* each refusal costs the producer a resend of all that it has in flight */
    MOST_WAIT_MS = 1000,
};

uint32_t throttle_admit(struct throttle *throttle, const Wire__Settings *settings, size_t count,
                        uint64_t now_ms)
{
    uint64_t rate = settings->rate;
    uint64_t elapsed_ms = now_ms - throttle->paid_at_ms;
    throttle->paid_at_ms = now_ms;
    if (!rate || elapsed_ms > throttle->debt / rate)
        throttle->debt = 0;
    else
        throttle->debt -= elapsed_ms * rate;
    if (!rate)
        return 0;

    uint64_t debt_ms = throttle->debt / rate;
    if (debt_ms >= SECOND_MS)
        return (uint32_t)lesser(debt_ms - SECOND_MS + LEAST_WAIT_MS, MOST_WAIT_MS);
    throttle->debt += count * SECOND_MS * greater(settings->partitions, 1);
    return 0;
}
