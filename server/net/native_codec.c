#include "server/net/codec.h"

#include "base/memory.h"
#include "proto/client.pb-c.h"
#include "proto/limits.h"

static struct frame *encode_refusal(enum refusal refusal, const char *reason)
{
    static const Wire__Status statuses[REFUSAL_COUNT] = {
        [REFUSAL_TOO_LARGE] = WIRE__STATUS__TOO_LARGE,
        [REFUSAL_NO_TLS] = WIRE__STATUS__DENIED,
        [REFUSAL_TOO_MANY_CONNECTIONS] = WIRE__STATUS__UNAVAILABLE};
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = statuses[refusal];
    response.error = (char *)reason;
    return memory_must(frame_encode(&response.base));
}

const struct codec native_codec = {
    .prefix_bytes = FRAME_PREFIX_BYTES,
    .message_size = frame_message_size,
    .max_greeting_bytes = 4 << 10,
    .max_message_bytes = LIMIT_FRAME_BYTES,
    .reasons[REFUSAL_TOO_LARGE] = "a frame may be 32 MiB at most, and 4 KiB before the welcome. "
                                  "This port speaks the shardq protocol, and not HTTP or TLS.",
    .reasons[REFUSAL_NO_TLS] =
        "this node takes only TLS; give --tls-ca, or --tls for a public authority",
    .reasons[REFUSAL_TOO_MANY_CONNECTIONS] =
        "the node has too many connections, and this was the quietest. Use fewer, or raise its "
        "--max-memory and ulimit -n.",
    .encode_refusal = encode_refusal,
};
