/* The parts of a client_session, from the bottom up:
 *
 *   endpoint  an address, its connection, and whether the node there is alive
 *   path      which endpoint a partition's requests go through
 *   exchange  one request, attempted until it has an answer or time runs out
 *   lane      a session with an owner: it numbers exchanges, so that a retry is not a duplicate
 *   listing   what is known of a queue: its id, and a path and two lanes for each partition
 *   call      what the user asked for, as one or more exchanges */
#ifndef SHARDQ_CLIENT_CORE_CORE_H
#define SHARDQ_CLIENT_CORE_CORE_H

#include "client/core/session.h"
#include "proto/binary.h"
#include "proto/limits.h"
#include "proto/proof.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

enum {
    ERROR_BYTES = 512,
    ADDRESS_BYTES = 264,
    ATTEMPT_BUCKETS = 256,
    QUIET_MS = 250, /* this much silence from a node that owes an answer is worth looking into */
};

/* ---- endpoint.c */

struct endpoint {
    struct endpoint *next;
    enum {
        ENDPOINT_DOWN,
        ENDPOINT_DIALING,
        ENDPOINT_READY
    } state;
    uint64_t connection;
    uint32_t outstanding; /* attempts that it has yet to answer */
    uint32_t failures;    /* since the last welcome */
    uint32_t patience_ms; /* for a welcome or a ping's answer, before hanging up */
    uint64_t dialed_at, redial_at, heard_at;
    uint64_t pinged_at;    /* 0 unless a ping is unanswered */
    shardq_status refusal; /* of the last hello */
    char node_id[LIMIT_NAME_BYTES + 1];
    char address[ADDRESS_BYTES];
    char problem[ERROR_BYTES / 2];
};

/* Adds it if it is new. NULL when out of memory. */
struct endpoint *endpoint_at(struct client_session *session, const char *address);
struct endpoint *endpoint_of_connection(const struct client_session *session, uint64_t connection);
/* A ready endpoint that reaches this node, by whatever address. */
struct endpoint *endpoint_of_node(const struct client_session *session, const char *node_id);
/* The first healthy one after `after`, going round, that is not the node `avoid`; else NULL. */
struct endpoint *endpoint_next(const struct client_session *session, const struct endpoint *after,
                               const char *avoid);
bool endpoint_healthy(const struct client_session *session, const struct endpoint *endpoint);
/* Dials if it is down and its pause is over. */
void endpoint_dial(struct client_session *session, struct endpoint *endpoint);
/* Gives the request a new id. False when out of memory. */
bool endpoint_send(struct client_session *session, struct endpoint *endpoint,
                   Wire__Request *request);
void endpoint_greeted(struct client_session *session, struct endpoint *endpoint,
                      const Wire__Response *response);
void endpoint_lost(struct client_session *session, struct endpoint *endpoint, const char *reason);
void endpoint_hang_up(struct client_session *session, struct endpoint *endpoint,
                      const char *reason);
/* Works towards one more connection. */
void endpoints_widen(struct client_session *session);
void endpoints_step(struct client_session *session);
/* The refusal, if every endpoint has refused the hello. */
shardq_status endpoints_refusal(const struct client_session *session);
/* Says why no node answers, or returns false if one does. */
bool endpoints_explain(const struct client_session *session, char *text, size_t size);

/* ---- exchange.c */

struct exchange {
    enum {
        EXCHANGE_UNUSED,
        EXCHANGE_DUE,
        EXCHANGE_SENT,
        EXCHANGE_DONE
    } state;
    struct exchange *prev, *next; /* in the session, while due or sent */
    struct exchange *lane_prev, *lane_next;
    struct exchange *bucket_next;

    /* Set these, then call exchange_start(). */
    Wire__Request request;
    union {
        Wire__Empty empty;
        Wire__Lookup lookup;
        Wire__DeleteQueue delete_queue;
        Wire__OpenSession open_session;
        Wire__Take take;
        Wire__Await await;
    } op; /* room for request's op. That of a take or an await must be here. */
    struct path *path;
    struct lane *lane;      /* if it is numbered */
    struct endpoint *probe; /* makes it one attempt at this endpoint, for the route alone */
    bool until_gone;        /* OK means "ask again" */
    bool patient;           /* being throttled counts as progress */
    uint64_t wait_until;    /* of a take or an await */
    uint64_t progress_at;   /* the timeout runs from here */
    uint64_t retry_at;

    struct endpoint *endpoint; /* of the attempt in flight */
    uint64_t sent_at;
    uint64_t generation; /* the path's, when last looked at */
    uint32_t failures;
    bool may_have_run; /* of the attempts that are over */

    shardq_status status;
    struct client_answer *answer; /* with SHARDQ_OK */
    char error[ERROR_BYTES];
};

/* Whether doing it changes anything, so that not knowing whether it ran matters. */
bool request_has_effect(const Wire__Request *request);
/* Makes an unused exchange ready to be filled in. The op is empty and lies in exchange->op. */
void exchange_prepare(struct exchange *exchange, struct path *path, Wire__Request__OpCase op,
                      uint64_t progress_at);
void exchange_start(struct client_session *session, struct exchange *exchange);
/* Stops listening for the attempt in flight, if there is one, so that another is made. */
void exchange_recall(struct client_session *session, struct exchange *exchange);
/* Repeats a take that is waiting, without the wait. */
void exchange_end_wait(struct client_session *session, struct exchange *exchange);
/* Ends it with no answer. `error` is copied. */
void exchange_fail(struct client_session *session, struct exchange *exchange, shardq_status status,
                   const char *error);
/* The same, but with SHARDQ_OUTCOME_UNKNOWN if it has an effect and an attempt may have run. */
void exchange_give_up(struct client_session *session, struct exchange *exchange,
                      shardq_status status, const char *error);
/* Makes it unused, from any state. */
void exchange_drop(struct client_session *session, struct exchange *exchange);
/* Takes the answer. */
void exchanges_answer(struct client_session *session, struct endpoint *endpoint,
                      struct client_answer *answer);
void exchanges_step(struct client_session *session);
void client_answer_free(struct client_answer *answer);

/* ---- path.c */

/* With partition 0, it leads to any node. */
struct path {
    uint64_t partition;
    uint64_t version; /* of the queue */
    uint64_t term;    /* never goes down */
    char owner[LIMIT_NAME_BYTES + 1];
    char address[ADDRESS_BYTES];

    struct endpoint *endpoint; /* the last one chosen */
    bool open;                 /* whether to send through it now */
    uint64_t chosen_in_pass;
    uint64_t generation; /* grows when everything unanswered must be sent again */
    uint64_t rotate_at;  /* when to try another node than `endpoint`; 0 while that one serves */
    uint64_t answered_at;
    bool troubled; /* the last answer was "not now", and named no newer owner */
    char problem[ERROR_BYTES - 64];

    struct exchange probe;
    struct endpoint *probed;
    uint64_t probe_at;
    uint32_t probes;
};

/* Whether the route had a higher term. `route` may be NULL. */
bool path_learn(struct client_session *session, struct path *path, const Wire__Route *route);
/* Where to send now, or NULL to wait. */
struct endpoint *path_choose(struct client_session *session, struct path *path);
/* Fills in the fields that say where a request goes. */
void path_address(const struct path *path, Wire__Request *request);
void path_served(struct client_session *session, struct path *path);
void path_deferred(struct client_session *session, struct path *path,
                   const Wire__Response *response);
/* Asks other nodes whether the partition has a newer owner. Call it for as long as that is open. */
void path_doubt(struct client_session *session, struct path *path);
void path_explain(const struct client_session *session, const struct path *path, char *text,
                  size_t size);

/* ---- lane.c */

struct lane {
    struct path *path;
    bool dense;                 /* for enqueues: one runs only if all before it have */
    struct exchange *exchanges; /* unanswered, oldest first */
    struct exchange opener;
    uint64_t session_id;
    bool retired; /* no more numbers are given out in this session */
    uint64_t last_number;
    uint32_t numbered;    /* of `exchanges` */
    uint32_t window;      /* how many enqueues may be in flight */
    uint64_t progress_at; /* of the last OK */
    uint64_t used_at;     /* the same, or when the session was opened */
};

void lane_join(struct client_session *session, struct exchange *exchange);
/* Whether it may be sent now. If so, it has its session and number. */
bool lane_admit(struct client_session *session, struct exchange *exchange);
/* The owner does not know the session, and no attempt of this exchange has run. */
void lane_renumber(struct client_session *session, struct exchange *exchange);
/* The exchange is done, and has its status. */
void lane_leave(struct client_session *session, struct exchange *exchange);
void lane_close(struct client_session *session, struct lane *lane);

/* ---- listing.c */

struct remote_partition {
    struct path path;
    struct lane enqueues;
    struct lane others;
    bool plentiful; /* the last take got all it asked for */
};

struct listing {
    UT_hash_handle hh;
    char name[LIMIT_NAME_BYTES + 1];
    uint64_t id;
    uint32_t partition_count; /* 0 until it has been looked up */
    struct remote_partition *partitions;
    bool gone;        /* the name may be another queue's now */
    bool looking;     /* a call is looking it up for all */
    uint32_t holders; /* calls that name it */
    uint32_t users;   /* those of them that use `partitions`, which stay until there are none */
    uint32_t next_enqueue, next_take;
    uint64_t used_at;
};

/* NULL when out of memory. */
struct listing *listing_hold(struct client_session *session, const char *name);
void listing_release(struct client_session *session, struct listing *listing);
shardq_status listing_learn(struct client_session *session, struct listing *listing,
                            const Wire__Queue *queue);
/* Forgets the queues that no call has named since `used_before`. */
void listings_expire(struct client_session *session, uint64_t used_before);

/* ---- call.c and draw.c */

/* A call's dealings with one partition. */
struct leg {
    struct exchange exchange;
    uint32_t partition;
    enum {
        LEG_UNKNOWN,
        LEG_ASKING,
        LEG_WAITING,
        LEG_READY,
        LEG_TAKING,
        LEG_DRY
    } state; /* in a take */
};

struct client_call {
    enum {
        CALL_RESOLVING,  /* waits for its listing */
        CALL_LOOKING_UP, /* `exchange` is a lookup */
        CALL_ASKING,     /* `exchange` is the request, to any node */
        CALL_RUNNING,    /* `legs` are under way */
        CALL_FINISHED,
        CALL_COLLECTED
    } state;
    struct client_call *prev, *next;
    struct client_session *session;
    struct client_request asked;
    struct arena arena; /* the copy of the request */

    struct listing *listing;
    bool using_listing;
    bool looking_for_all;
    bool needs_lookup; /* of its own: the listing may be out of date */
    uint32_t lookups;
    bool changed;     /* the change is made, and `legs` confirm that the owners know */
    uint64_t version; /* that they must know */
    uint64_t progress_at;
    struct exchange exchange;
    struct leg *legs;
    uint32_t leg_count;

    uint64_t wait_until, grace_until;
    uint64_t taken;
    bool cut_short;

    struct client_result result;
    char error[ERROR_BYTES];
};

/* Records the failure that the call will finish with. An unknown outcome outranks any other. */
void call_note_failure(struct client_call *call, shardq_status status, const char *error);
/* Moves a done exchange's answer or failure to the call. */
void call_collect(struct client_call *call, struct exchange *exchange, uint32_t partition);
void calls_step(struct client_session *session);

/* Chooses the partitions of a call whose listing is current, and starts a leg on each. With no
 * legs, the call has its failure. */
void fanout_start(struct client_call *call);
/* Each returns true once the call's legs are over. */
bool fanout_step(struct client_call *call);
bool take_scheduler_step(struct client_call *call);

/* ---- session.c */

struct client_session {
    struct client_io io;
    char name[LIMIT_NAME_BYTES + 1];
    char key_id[LIMIT_NAME_BYTES + 1]; /* empty without an access key */
    char secret[SECRET_MOST_BYTES + 1];
    uint32_t timeout_ms;
    uint64_t random;

    uint64_t now;     /* the driver's time, less `late_ms` */
    uint64_t late_ms; /* by how much the driver has missed deadlines */
    uint64_t deadline;
    uint64_t pass;
    bool stirred; /* this pass did something that another may build on */
    uint64_t expire_at;

    struct endpoint *endpoints;
    struct endpoint *widened; /* the last that endpoints_widen() dialed */
    struct path anywhere;
    uint64_t last_id;
    struct exchange *exchanges;                 /* oldest first */
    struct exchange *attempts[ATTEMPT_BUCKETS]; /* those that are sent, by id */
    struct listing *listings;
    struct client_call *calls; /* unfinished, oldest first */
    struct client_call *finished, *collected;
};

void client_session_set_time(struct client_session *session, uint64_t now_ms);

/* Whether the time has come. If not, there will be a step when it does. */
static inline bool time_reached(struct client_session *session, uint64_t time)
{
    if (time > session->now)
        session->deadline = MIN(session->deadline, time);
    return time <= session->now;
}

/* 10 ms at first, since a takeover is quick; about 50 ms after a second, and 1 s at most. */
static inline uint32_t retry_pause_ms(uint32_t failures)
{
    return 10 * MIN(1 + failures / 8, 100);
}

#define SET_TEXT(array, text) ((void)snprintf(array, sizeof(array), "%s", text))

#endif
