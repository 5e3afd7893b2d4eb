/* A session with a partition's owner, which makes retries idempotent. A request keeps its session
 * and number over all its attempts, so the owner runs it at most once.
 *
 * Enqueues have an ordered session of their own, in which the owner runs a number only after the
 * one before. So when one fails all behind it do, and the session, which now has a hole, is
 * retired. A new one is opened once every number in the old one has its answer. */
#pragma once

#include "client/core/route.h"

struct owner_session {
    struct client_route *route;
    bool ordered;               /* for enqueues: one runs only if all before it have */
    struct exchange *exchanges; /* unanswered, oldest first */
    struct exchange opener;
    uint64_t session_id;
    bool retired; /* no more numbers are given out in this session */
    uint64_t last_number;
    uint32_t numbered;    /* how many of `exchanges` have a number */
    uint32_t window;      /* how many enqueues may be in flight */
    uint64_t progress_at; /* of the last OK */
    uint64_t used_at;     /* the same, or when the session was opened */
};

/* Starts a numbered exchange, behind those that are in the session. */
void owner_session_start(struct client_session *session, struct owner_session *self,
                         struct exchange *exchange);
/* Whether the exchange may be sent now. If so, it has its session and number. */
bool owner_session_admit(struct client_session *session, struct exchange *exchange);
/* Has the exchange wait for a new session. Call it only if the owner does not know the old one, and
 * no attempt of the exchange can have run. */
void owner_session_renumber(struct client_session *session, struct exchange *exchange);
/* Takes an exchange that has ended out of its session, and fails the enqueues behind a failed one.
 * It does nothing to an exchange that is pending or in no session. */
void owner_session_leave(struct client_session *session, struct exchange *exchange);
/* Tells the owner, if it can be reached, that the session is over. */
void owner_session_close(struct client_session *session, struct owner_session *self);
