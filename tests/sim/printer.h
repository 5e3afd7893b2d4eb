/* Protobuf messages as one line of text, for traces. */
#pragma once

#include "base/bytes.h"

#include <protobuf-c/protobuf-c.h>

/* Decodes `bytes`, and prints its fields and a newline on standard output. */
void printer_line(const ProtobufCMessageDescriptor *type, struct slice bytes);
