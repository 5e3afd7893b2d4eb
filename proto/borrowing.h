/* Decoding a message without copying its `bytes` fields, which protobuf-c cannot do by itself. */
#pragma once

#include "proto/arena.h"

/* As arena_decode(). `encoded` lies within `payload`, unless that is NULL. If most of the payload
 * is the message's `bytes` fields, those point into it, and the arena holds it. */
void *decode_borrowing(struct arena *arena, const ProtobufCMessageDescriptor *type,
                       struct slice encoded, struct payload *payload);
