/* Connections between hosts, as TCP makes them: frames arrive in order or, from some point on, not
 * at all. A partition only holds frames up (see world_send). A host's address is its name. */
#pragma once

#include "proto/frame.h"
#include "tests/sim/world.h"

#define ADDRESS_SUFFIX ":7470"

struct frame_receiver {
    void *context;
    void (*frame)(void *context, uint64_t connection, struct slice message,
                  struct payload *payload);
    void (*closed)(void *context, uint64_t connection);
};

void network_create(struct world *world);
void network_destroy(struct world *world);

/* A process starts on the host. */
void network_attach(struct world *world, int host, struct frame_receiver receiver);
/* It ends. For `silence_us` the host is off, and tells its peers and callers nothing. */
void network_detach(struct world *world, int host, uint64_t silence_us);

uint64_t network_dial(struct world *world, int host, const char *address);
/* Takes the frame. */
void network_send(struct world *world, uint64_t connection, struct frame *frame);
void network_close(struct world *world, uint64_t connection);

/* Breaks each of the host's connections with that chance. */
void network_reset(struct world *world, int host, uint32_t permille);

static inline struct slice network_message_of(const struct frame *frame)
{
    return (struct slice){frame->data + FRAME_PREFIX_BYTES, frame->size - FRAME_PREFIX_BYTES};
}
