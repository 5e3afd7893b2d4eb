#include "cluster/env.h"

#include <stdarg.h>
#include <stdio.h>

/* A member steps at least once a heartbeat, so a gap of more than two was a pause. */
uint64_t env_paused_ms(const struct node_env *env)
{
    uint64_t gap_ms = env->now.steady_ms - env->stepped_at_ms;
    return gap_ms > 2 * (uint64_t)HEARTBEAT_MS ? gap_ms - HEARTBEAT_MS : 0;
}

void env_log(struct node_env *env, enum node_log_level level, const char *format, ...)
{
    char text[2 * SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    env->io.log(env->io.context, level, text);
}

void env_refuse(struct node_env *env, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(env->problem, sizeof(env->problem), format, arguments);
    va_end(arguments);
    env->phase = NODE_REFUSED;
}

void env_lock(struct node_env *env)
{
    if (env->parallel)
        lock_take(&env->lock);
}

void env_unlock(struct node_env *env)
{
    if (env->parallel)
        lock_release(&env->lock);
}

void env_send_sharing(struct node_env *env, uint64_t connection, const ProtobufCMessage *message,
                      const struct payloads *payloads)
{
    /* Encoding may copy much, and the other partitions need not wait for that. */
    struct frame *frame =
        memory_must(frame_encode_sharing(message, connection == LOOPBACK ? NULL : payloads));
    env_lock(env);
    if (connection == LOOPBACK)
        VECTOR_PUSH(&env->loopback_frames, (struct loopback_frame){.frame = frame});
    else
        env->io.send(env->io.context, connection, frame);
    env_unlock(env);
}

void env_send(struct node_env *env, uint64_t connection, const ProtobufCMessage *message)
{
    env_send_sharing(env, connection, message, NULL);
}

void env_send_blocks_to_self(struct node_env *env, Wire__BrokerRequest request,
                             const struct payloads *blocks)
{
    INVARIANT(request.n_blocks == blocks->count);
    request.n_blocks = 0;
    struct loopback_frame sent = {.frame = memory_must(frame_encode(&request.base))};
    VECTOR_EACH (block, blocks)
        VECTOR_PUSH(&sent.blocks, payload_hold(*block));
    env_lock(env);
    VECTOR_PUSH(&env->loopback_frames, sent);
    env_unlock(env);
}
