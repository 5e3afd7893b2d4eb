/* One attempt to connect to HOST:PORT, which never makes the event loop wait. It tries each of the
 * host's addresses in turn. */
#pragma once

struct dial;
struct event_base;

/* Calls `done` once, from the event loop, with a connected socket or -1. That ends the dial. */
struct dial *dial_start(struct event_base *base, const char *address,
                        void (*done)(void *context, int socket), void *context);
void dial_cancel(struct dial *dial);
