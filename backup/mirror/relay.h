/* One feed on its way: a call that reads it at the source, and then one that applies it to the copy
 * straight from that answer. */
#pragma once

#include "backup/mirror/sites.h"

struct relay {
    struct client_call *read, *apply;
    struct range unread; /* the messages that it is to bring; all zero once they have been read */
    Wire__Apply applied;
    Wire__Request request;
};

/* NULL until it has been read. */
static inline Wire__Feed *relay_feed(const struct relay *relay)
{
    const struct client_result *result = call_result(relay->read);
    return result && result->status == SHARDQ_OK ? result->answers->response->feed : NULL;
}

static inline void relay_free(struct relay *relay)
{
    client_call_free(relay->apply);
    client_call_free(relay->read);
    free(relay);
}
