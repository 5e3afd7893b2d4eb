/* Well-formed inputs for the fuzz targets of Kafka's protocol. */
#pragma once

#include "gateway/kafka/apis.h"

/* Appends a record batch with keys, headers and timestamps. */
void sample_batch(struct buffer *out);

/* Appends a message of any layout: its strings are "t", its numbers 0, its bytes a sample batch,
 * and each of its arrays has one item. */
void sample_message(struct buffer *out, const struct kafka_layout *layout,
                    struct kafka_version version);

/* Appends a request's header and a sample of its body. */
void sample_request(struct buffer *out, const struct kafka_api *api, int16_t version);
