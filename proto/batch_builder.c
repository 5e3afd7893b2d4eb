#include "proto/batch_builder.h"

#include "proto/binary.h"

uint32_t *column_numbers(const struct buffer *column, size_t *count)
{
    *count = column->size / sizeof(uint32_t);
    return (uint32_t *)column->data;
}

Wire__Batch batch_builder_view(const struct batch_builder *builder)
{
    const struct buffer *columns = builder->columns;
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.body_sizes = column_numbers(&columns[COLUMN_BODY_SIZES], &batch.n_body_sizes);
    batch.key_sizes = column_numbers(&columns[COLUMN_KEY_SIZES], &batch.n_key_sizes);
    batch.dedup_id_sizes = column_numbers(&columns[COLUMN_DEDUP_ID_SIZES], &batch.n_dedup_id_sizes);
    batch.header_counts = column_numbers(&columns[COLUMN_HEADER_COUNTS], &batch.n_header_counts);
    batch.header_sizes = column_numbers(&columns[COLUMN_HEADER_SIZES], &batch.n_header_sizes);
    batch.delays_ms = column_numbers(&columns[COLUMN_DELAYS], &batch.n_delays_ms);
    batch.long_times_ms = (uint64_t *)columns[COLUMN_LONG_TIMES].data;
    batch.n_long_times_ms = columns[COLUMN_LONG_TIMES].size / sizeof(uint64_t);
    batch.timestamp_steps = (int64_t *)columns[COLUMN_TIMESTAMP_STEPS].data;
    batch.n_timestamp_steps = columns[COLUMN_TIMESTAMP_STEPS].size / sizeof(int64_t);
    batch.extra_sizes = column_numbers(&columns[COLUMN_EXTRA_SIZES], &batch.n_extra_sizes);
    batch.extras = binary_of(buffer_slice(&columns[COLUMN_EXTRAS]));
    batch.bodies = binary_of(buffer_slice(&columns[COLUMN_BODIES]));
    batch.keys = binary_of(buffer_slice(&columns[COLUMN_KEYS]));
    batch.dedup_ids = binary_of(buffer_slice(&columns[COLUMN_DEDUP_IDS]));
    batch.headers = binary_of(buffer_slice(&columns[COLUMN_HEADERS]));
    return batch;
}

void batch_builder_clear(struct batch_builder *builder, size_t keep_bytes)
{
    size_t capacity = 0;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        capacity += builder->columns[i].capacity;
        builder->columns[i].size = 0;
    }
    builder->count = builder->timestamp_ms = 0;
    if (capacity <= keep_bytes)
        return;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        free(builder->columns[i].data);
    *builder = (struct batch_builder){0};
}
