#include "cluster/audit/event.h"

#include <xxhash.h>

void audit_write(struct node_env *env, const Wire__AuditEvent *event)
{
    if (env->io.audit)
        env->io.audit(env->io.context, event);
}

uint64_t audit_fingerprint(const Wire__AuditPart *part)
{
    Wire__AuditEvent asked = *part->event;
    asked.result = NULL;
    asked.counted_case = WIRE__AUDIT_EVENT__COUNTED__NOT_SET;
    struct buffer encoded = {0};
    binary_encode(&encoded, &asked.base);
    uint64_t fingerprint = XXH3_64bits_withSeed(encoded.data, encoded.size, part->queue_id);
    buffer_free(&encoded);
    return fingerprint;
}

Wire__AuditPart *audit_copy_part(struct arena *arena, const Wire__AuditPart *part)
{
    struct buffer encoded = {0};
    binary_encode(&encoded, &part->base);
    Wire__AuditPart *copy =
        memory_must(arena_decode(arena, &wire__audit_part__descriptor, encoded.data, encoded.size));
    buffer_free(&encoded);
    return copy;
}
