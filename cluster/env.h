/* What every part of a node shares: its configuration, its driver, the time and its phase. Nothing
 * here knows of any part, so a part can be tested on an environment alone.
 *
 * Threads. A node runs on one thread, except while `parallel` is set. Partitions then step side by
 * side and nothing else runs, so the catalog and the peers stand still and may be read freely.
 * Whatever a partition changes outside itself is changed between env_lock() and env_unlock().
 *
 * The lock is not recursive, and no function releases a lock that its caller took. The functions on
 * the message path, whose comments say "takes the lock", hold it only for their own change, and
 * encode frames outside it. Call those without the lock. Any other function that changes shared
 * state needs the lock from its caller, if it is called from a partition's step. */
#pragma once

#include "base/invariant.h"
#include "base/lock.h"
#include "base/ranges.h"
#include "cluster/stats.h"
#include "proto/binary.h"

enum {
    LOOPBACK = 0, /* the connection on which a node talks to itself */
    HEARTBEAT_MS = 100,
    SENTENCE_BYTES = 512,
};

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define PEER_FRAME(KIND, field, value)                                         \
    ((Wire__PeerFrame){PROTOBUF_C_MESSAGE_INIT(&wire__peer_frame__descriptor), \
                       .kind_case = WIRE__PEER_FRAME__KIND_##KIND, .field = (value)})

/* What a node has sent to itself. Without `blocks`, the frame is a PeerFrame. With them it is a
 * BrokerRequest, whose blocks have been left out of it so that they need not be copied. */
struct loopback_frame {
    struct frame *frame;
    struct payloads blocks;
};

struct node_env {
    struct node_config config;
    struct node_io io;
    const struct access_keys *keys; /* NULL if anyone may do anything */
    struct instant now;
    uint64_t steps; /* how many have begun */
    uint64_t stepped_at_ms;
    uint64_t wake_at_ms; /* the earliest time that a part has asked for during this step */
    uint64_t random;
    enum node_phase phase;
    char problem[SENTENCE_BYTES]; /* why the phase is NODE_REFUSED or NODE_OUTDATED */
    struct node_counters counters;
    VECTOR(struct loopback_frame) loopback_frames; /* sent to LOOPBACK, and yet to be received */
    bool parallel;
    struct lock lock;
};

/* Whether the node has registered, and has not stopped since. */
static inline bool env_joined(const struct node_env *env)
{
    return env->phase == NODE_RUNNING || env->phase == NODE_LEAVING;
}

/* Whether that time has come. If it has not, the node steps again when it does. */
static inline bool env_due(struct node_env *env, uint64_t at_ms)
{
    if (at_ms > env->now.steady_ms)
        env->wake_at_ms = lesser(env->wake_at_ms, at_ms);
    return at_ms <= env->now.steady_ms;
}

/* For how long the process has stood still since the last step, as under SIGSTOP or in swap. */
uint64_t env_paused_ms(const struct node_env *env);

PRINTF(3) void env_log(struct node_env *env, enum node_log_level level, const char *format, ...);
/* Ends the node's work for good: the phase becomes NODE_REFUSED, for that reason. */
PRINTF(2) void env_refuse(struct node_env *env, const char *format, ...);

/* These do nothing unless `parallel` is set. */
void env_lock(struct node_env *env);
void env_unlock(struct node_env *env);

/* Takes the lock. */
void env_send(struct node_env *env, uint64_t connection, const ProtobufCMessage *message);
/* The payloads are as for frame_encode_sharing(), or NULL. */
void env_send_sharing(struct node_env *env, uint64_t connection, const ProtobufCMessage *message,
                      const struct payloads *payloads);
/* `blocks` has a payload for each of the request's blocks. */
void env_send_blocks_to_self(struct node_env *env, Wire__BrokerRequest request,
                             const struct payloads *blocks);
