/* Real nodes and a real client session in one thread, on virtual time and without faults. What they
 * say and store passes a tap, which may put other bytes in its place. */
#pragma once

#include "client/core/session.h"

enum fuzz_channel {
    CHANNEL_REQUESTS,  /* frames from the client */
    CHANNEL_RESPONSES, /* frames to it */
    CHANNEL_PEERS,     /* frames between nodes */
    CHANNEL_METADATA,  /* records, as they are written */
    CHANNEL_ENTRIES,   /* stored messages and journal entries, at a restart */
};

struct tap {
    enum fuzz_channel channel;
    void *context;
    /* What it returns must last until the rig is destroyed, or be `bytes`. */
    struct slice (*pass)(void *context, struct slice bytes);
};

struct fuzz_rig;

/* One node is a standalone node, and three are a cluster. */
struct fuzz_rig *rig_create(size_t nodes, struct tap tap);
void rig_destroy(struct fuzz_rig *rig);

/* Runs the call to its end. The result is valid until the next call. */
const struct client_result *rig_call(struct fuzz_rig *rig, const char *queue,
                                     Wire__Request request);
void rig_wait(struct fuzz_rig *rig, uint64_t duration_ms);
/* The first call puts a gateway in front of the node, which must be a standalone one. */
struct gateway *rig_gateway(struct fuzz_rig *rig);
/* For a driver that starts jobs on that gateway. A turn lets at most `most_ms` pass. */
struct instant rig_now(const struct fuzz_rig *rig);
void rig_turn(struct fuzz_rig *rig, uint64_t most_ms);
/* Kills every node, and starts it again. */
void rig_restart(struct fuzz_rig *rig);
