/* Whether a delay outlasts its message, in a queue that has a time to live.
 *
 * The first release acknowledged such messages, and its programs must keep working. So a delay that
 * it could send gets a warning, and only one that it could not send is refused. */
#pragma once

#include "proto/client.pb-c.h"

/* Static sentences, of which at most one is set. */
struct delay_verdict {
    const char *refusal;
    const char *warning;
};

/* The batch must be well formed. */
struct delay_verdict delays_judge_batch(const Wire__Settings *settings, const Wire__Batch *batch,
                                        uint64_t now_ms);
/* `due_age_ms` is how old the oldest message will be when the delay ends. A nack is never refused:
 * its message would come back when the lease ends, long before the worker wants it. */
struct delay_verdict delays_judge_nack(const Wire__Settings *settings, uint64_t due_age_ms);
