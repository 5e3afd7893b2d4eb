/* Counts denials, and bounds how many of them are logged.
 *
 * Anyone who can connect can cause a denial. Each client therefore has an allowance of its own, so
 * that a noisy one uses up nobody else's. Clients differ by address, protocol, key or the reason
 * for which they are denied. A client's window opens with its first denial, and when it closes, one
 * event says how many were left out. */
#pragma once

#include "cluster/env.h"

/* The one result that a denial may have: the client has only been asked to log in. Within the
 * allowance, that is logged as routine and is not counted. Past it, it is a denial like any other.
 */
#define DENIAL_CHALLENGED "challenged"

enum {
    DENIAL_WINDOW_MS = 5000,
    DENIALS_PER_WINDOW = 10,
    DENIED_CLIENTS = 1024, /* the clients beyond these share one allowance */
};

struct denials {
    struct node_env *env;
    struct denied_client *clients; /* in the order in which their windows close */
};

/* A client sends one call to many partitions, and each denies it. Those count as one denial. */
void denials_add(struct denials *denials, const Wire__AuditPart *part);
void denials_step(struct denials *denials);
/* Closes every window. */
void denials_flush(struct denials *denials);
