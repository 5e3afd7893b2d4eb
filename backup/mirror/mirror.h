/* A mirror: a client of two sites that keeps a copy of the source's queues at the target.
 *
 * It has no state that matters. Where a copy stands is at the target, and what is kept for it is at
 * the source, so a mirror can be killed at any moment and any number can run at once. It does no
 * I/O and reads no clock: its driver steps the sessions, and calls mirror_step() after them.
 *
 *   mirror.c   which queues there are, by listing both sites now and then
 *   pair.c     one queue and its copy: the copy's record, and a planned switch
 *   stream.c   one partition: its polls and heartbeats; stream_feeds.c has what they set moving */
#pragma once

#include "client/core/session.h"

struct mirror_client;

/* All of it must outlive the mirror. */
struct mirror_config {
    struct client_session *source, *target;
    /* More sessions with the source, if any, which take turns at reading a backlog. One TCP
     * connection carries only its window in each round trip. */
    struct client_session *const *readers;
    size_t reader_count;
    /* With no names it follows every queue. It adds those that the named ones send messages to. */
    char *const *names;
    size_t name_count;
    uint64_t keep_bytes; /* of each queue */
    const char *label;   /* what the source calls the mirror */
    const char *prefix;  /* of the copies' names; only tests that have one site give any */

    void *context;
    /* Says what has become of a queue, or with NULL of the whole mirror. It does not repeat itself.
     */
    void (*report)(void *context, const char *queue, const char *sentence);
};

struct mirror_client *mirror_create(const struct mirror_config *config);
/* Abandons its calls. The sessions stay. */
void mirror_destroy(struct mirror_client *mirror);

/* Takes the calls that have finished, and starts new ones, for which the sessions need a step.
 * Returns the time by which to call it again. */
uint64_t mirror_step(struct mirror_client *mirror, uint64_t now_ms);
