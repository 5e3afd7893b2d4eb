/* Decompresses the records of a batch, in any of Kafka's four codecs, up to a limit. */
#pragma once

#include "base/bytes.h"
#include "gateway/kafka/errors.h"

enum kafka_compression {
    COMPRESSION_NONE,
    COMPRESSION_GZIP,
    COMPRESSION_SNAPPY,
    COMPRESSION_LZ4,
    COMPRESSION_ZSTD,
    COMPRESSION_MASK = 7, /* of a batch's attributes */
};

/* Replaces what `out` holds. */
struct kafka_failure kafka_decompress(enum kafka_compression codec, struct slice input,
                                      size_t limit_bytes, struct buffer *out);
