#include "journal/groups/delivery.h"

#include "journal/writer.h"
#include "proto/binary.h"
#include "proto/limits.h"

#define NUMBERS_OF(record, reason_size)                                                \
    {                                                                                  \
        &(record)->token, &(record)->count, &(record)->leased, &(record)->duration_ms, \
            &(record)->released_at_ms, &(record)->first_at_ms, &(record)->attempt,     \
            &(record)->term, &(record)->ends_at_ms, reason_size                        \
    }

struct delivery_record delivery_record_of(const struct delivery *delivery, uint64_t term)
{
    return (struct delivery_record){
        .token = delivery->token,
        .count = delivery->count,
        .leased = delivery->leased,
        .duration_ms = delivery->duration_ms,
        .released_at_ms = delivery->leased ? 0 : delivery->released_at_ms,
        .first_at_ms = delivery->first_at_ms,
        .attempt = delivery->holder->attempt,
        .term = term,
        .ends_at_ms = term ? delivery->timer.key : 0,
        .holder = {delivery->holder->name, delivery->holder->size},
        .reason = delivery_reason(delivery),
    };
}

/* Deliveries with one token have one holder. */
bool delivery_records_equal(const struct delivery_record *a, const struct delivery_record *b)
{
    return memcmp(a, b, offsetof(struct delivery_record, holder)) == 0 &&
           slice_equal(a->reason, b->reason);
}

Journal__Change delivery_leased_change(const struct delivery_record *record, uint32_t group)
{
    return (Journal__Change)CHANGE(
        LEASED, .group = group, .delivery = record->token, .deliveries = (uint32_t)record->count,
        .duration_ms = record->leased ? record->duration_ms : 0, .time_ms = record->first_at_ms,
        .attempt = record->attempt, .client = binary_of(record->holder),
        .reason = binary_of(record->reason));
}

Journal__Change delivery_released_change(const struct delivery_record *record, uint32_t group)
{
    return (Journal__Change)CHANGE(RELEASED, .group = group, .duration_ms = record->duration_ms,
                                   .time_ms = record->released_at_ms);
}

void delivery_encode(const struct delivery_record *record, struct buffer *out)
{
    uint64_t reason_size = record->reason.size;
    const uint64_t *const numbers[] = NUMBERS_OF(record, &reason_size);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uint64_t rest = *numbers[i];
        for (; rest >= 0x80; rest >>= 7)
            *buffer_extend(out, 1) = (uint8_t)(rest | 0x80);
        *buffer_extend(out, 1) = (uint8_t)rest;
    }
    buffer_append(out, record->reason.data, record->reason.size);
    buffer_append(out, record->holder.data, record->holder.size);
}

struct delivery_record delivery_decode(struct slice data)
{
    struct delivery_record record = {0};
    uint64_t reason_size = 0;
    uint64_t *const numbers[] = NUMBERS_OF(&record, &reason_size);
    size_t at = 0;
    for (size_t i = 0, shift = 0; i < COUNT_OF(numbers); at++) {
        if (at == data.size || shift >= 64)
            return (struct delivery_record){.count = 1};
        *numbers[i] |= (uint64_t)(data.data[at] & 0x7f) << shift;
        shift = data.data[at] & 0x80 ? shift + 7 : 0;
        i += !shift;
    }
    record.count = greater((uint32_t)record.count, 1);
    record.reason = (struct slice){data.data + at,
                                   lesser(lesser(reason_size, LIMIT_REASON_BYTES), data.size - at)};
    at += record.reason.size;
    record.holder = (struct slice){data.data + at, lesser(data.size - at, LIMIT_NAME_BYTES)};
    return record;
}
