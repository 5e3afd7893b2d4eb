/* What the parts of a mirror share: the two sites, the time, and the making of calls. */
#pragma once

#include "backup/mirror/mirror.h"
#include "base/memory.h"
#include "base/ranges.h"
#include "proto/binary.h"
#include "proto/copies.h"
#include "proto/limits.h"

enum {
    SENTENCE_BYTES = 640,
    RETRY_MS = 1000, /* after a failure that is not likely to pass at once */
};

struct sites {
    struct mirror_config config;
    uint64_t now_ms;
    uint64_t wake_ms;
    size_t reads; /* of messages, that are on their way in all streams */
    size_t reader_turns;
    bool survey_wanted;

    /* Whether the copy of that partition has what has arrived there. Unless `strictly`, it need not
     * be whole yet: two queues that send to each other would both wait for that. */
    bool (*has_arrived)(struct sites *sites, const Wire__Arrival *arrival, bool strictly);
};

/* If not, it asks for a step at that time. */
static inline bool sites_reached(struct sites *sites, uint64_t time_ms)
{
    if (time_ms > sites->now_ms)
        sites->wake_ms = lesser(sites->wake_ms, time_ms);
    return time_ms <= sites->now_ms;
}

static inline struct client_call *sites_call(struct sites *sites, struct client_session *site,
                                             struct client_request request)
{
    struct client_call *call = memory_must(client_call_start(site, sites->now_ms, &request));
    if (client_call_result(call))
        sites->wake_ms = sites->now_ms;
    return call;
}

/* NULL unless there is a call, and it has finished. */
static inline const struct client_result *call_result(const struct client_call *call)
{
    return call ? client_call_result(call) : NULL;
}

static inline void call_end(struct client_call **call)
{
    client_call_free(*call);
    *call = NULL;
}
