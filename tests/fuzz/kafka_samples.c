#include "tests/fuzz/kafka_samples.h"

#include "base/invariant.h"
#include "gateway/kafka/records/records.h"

void sample_batch(struct buffer *out)
{
    static const uint8_t headers[] = {2, 'a', 2, '1', 2, 'a', 1};
    uint8_t long_key[200];
    memset(long_key, 'k', sizeof(long_key));
    const struct kafka_record records[] = {
        {slice_of_text("k"), slice_of_text("v"), true, 1000, 2, {headers, sizeof(headers)}},
        {.key = {long_key, sizeof(long_key)}, .timed = true, .timestamp_ms = -1},
    };
    struct batch_builder builder = {0};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        INVARIANT(!kafka_record_store(&builder, &records[i]).error);
    Wire__Batch batch = batch_builder_view(&builder);
    Wire__Messages messages = WIRE__MESSAGES__INIT;
    messages.batch = &batch;
    messages.seq_steps = messages.time_steps = (uint64_t[]){1, 1};
    messages.n_seq_steps = messages.n_time_steps = COUNT_OF(records);
    records_write(out, &messages, SIZE_MAX, true);
    batch_builder_clear(&builder, 0);
}

static uint8_t *zeroed(struct arena *arena, size_t size)
{
    return memset(memory_must(arena_allocate(arena, size + 1)), 0, size);
}

static void fill(struct arena *arena, const struct kafka_layout *layout, uint8_t *message,
                 struct slice batch)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        const struct kafka_field *field = &layout->fields[i];
        uint8_t *value = message + field->offset;
        if (field->array) {
            struct kafka_any_array array = {zeroed(arena, field->size), 1};
            memcpy(value, &array, sizeof(array));
            value = array.items;
        }
        if (field->type == KAFKA_SLICE)
            *(struct slice *)value = field->bytes ? batch : slice_of_text("t");
        else if (field->type == KAFKA_STRUCT && (field->array || !field->nullable))
            fill(arena, field->of, value, batch);
    }
}

void sample_message(struct buffer *out, const struct kafka_layout *layout,
                    struct kafka_version version)
{
    struct arena arena = {0};
    struct buffer batch = {0};
    sample_batch(&batch);
    uint8_t *message = zeroed(&arena, layout->size);
    fill(&arena, layout, message, buffer_slice(&batch));
    kafka_encode(out, layout, version, message);
    buffer_free(&batch);
    arena_free(&arena);
}

void sample_request(struct buffer *out, const struct kafka_api *api, int16_t version)
{
    bool flexible = version >= api->flexible_since;
    wire_append_int(out, sizeof(int16_t), api->key);
    wire_append_int(out, sizeof(int16_t), version);
    wire_append_int(out, sizeof(int32_t), 1);
    wire_append_int(out, sizeof(int16_t), -1);
    if (flexible)
        wire_append_unsigned_varint(out, 0);
    sample_message(out, api->request, (struct kafka_version){version, flexible});
}
