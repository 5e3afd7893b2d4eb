/* From "HOST:PORT" to a connected socket, without blocking.
 *
 * A name may have several addresses, of which some are dead. One that neither accepts nor refuses
 * is soon left for the next. One that accepts may still lead nowhere, which only the session finds
 * out, so each dial of a name starts one address further on than the last. */
#pragma once

#include "client/blocking/resolver.h"

#include <stdint.h>

/* How often each name has been dialed. NULL is an empty list. */
struct dialed_name;
void dialed_names_free(struct dialed_name *names);

struct dialer {
    enum {
        DIALER_RESOLVING,  /* `socket` becomes readable */
        DIALER_CONNECTING, /* `socket` becomes writable */
        DIALER_CONNECTED,
        DIALER_FAILED
    } state;
    int socket; /* its owner's to close; -1 once it has failed */
    const char *failure;
    uint64_t move_on_at_ms; /* when to leave this address for the next, or NEVER */
    struct address target;
    struct resolved resolved;
    unsigned first, tried;
};

void dialer_start(struct dialer *dialer, struct dialed_name **names, const char *address,
                  uint64_t now_ms);
/* Call it when the socket is `ready`, or `move_on_at_ms` has come. It may change the socket. */
void dialer_step(struct dialer *dialer, bool ready, uint64_t now_ms);
