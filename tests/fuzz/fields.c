/* Protobuf's wire format without a schema: the pieces of an input, and mutations that respect it.
 */
#include "tests/fuzz/fuzz.h"

#include "base/random.h"

enum {
    VARINT = 0,
    FIXED64 = 1,
    BYTES = 2,
    FIXED32 = 5,
    MAX_DEPTH = 8,
    GROWTH_BYTES = 64,
};

struct field {
    uint64_t number;
    unsigned type;
    uint64_t value;
    struct slice bytes;
};

static void put_varint(struct buffer *out, uint64_t value)
{
    for (; value > 127; value >>= 7)
        *buffer_extend(out, 1) = (uint8_t)(value | 128);
    *buffer_extend(out, 1) = (uint8_t)value;
}

static void put_field(struct buffer *out, struct field field)
{
    put_varint(out, field.number << 3 | field.type);
    if (field.type == VARINT) {
        put_varint(out, field.value);
    } else if (field.type == BYTES) {
        put_varint(out, field.bytes.size);
        buffer_append(out, field.bytes.data, field.bytes.size);
    } else {
        size_t width = field.type == FIXED64 ? 8 : 4;
        store_le(buffer_extend(out, width), width, field.value);
    }
}

static bool take_varint(struct slice *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return true;
    }
    return false;
}

static bool take_field(struct slice *rest, struct field *field)
{
    uint64_t tag;
    if (!take_varint(rest, &tag))
        return false;
    *field = (struct field){.number = tag >> 3, .type = tag & 7};
    uint64_t size = field->type == FIXED64 ? 8 : 4;
    if (field->type == VARINT)
        return take_varint(rest, &field->value);
    if (field->type == BYTES ? !take_varint(rest, &size)
                             : field->type != FIXED64 && field->type != FIXED32)
        return false;
    if (size > rest->size)
        return false;
    field->bytes = (struct slice){rest->data, size};
    field->value = field->type == BYTES ? 0 : load_le(rest->data, size);
    *rest = (struct slice){rest->data + size, rest->size - size};
    return true;
}

void piece_append(struct buffer *input, struct piece piece)
{
    put_field(input, (struct field){.number = piece.number, .type = BYTES, .bytes = piece.bytes});
}

bool piece_next(struct slice *rest, struct piece *piece)
{
    struct field field;
    if (!take_field(rest, &field) || field.type != BYTES)
        return false;
    *piece = (struct piece){(uint32_t)field.number, field.bytes};
    return true;
}

void piece_seed(uint32_t number, struct slice bytes)
{
    struct buffer input = {0};
    piece_append(&input, (struct piece){number, bytes});
    fuzz_seed(buffer_slice(&input));
    buffer_free(&input);
}

struct mutation {
    uint64_t random;
    blind_mutator *blind;
};

static uint64_t awkward_number(uint64_t *random, uint64_t was)
{
    const uint64_t edges[] = {0, 1ULL << 16, 1ULL << 31, 1ULL << 32, 1ULL << 63};
    const uint64_t near[] = {was, random_below(random, 24), 1ULL << random_below(random, 64),
                             edges[random_below(random, COUNT_OF(edges))]};
    return near[random_below(random, COUNT_OF(near))] + random_below(random, 3) - 1;
}

/* 0 unless the bytes are whole fields. */
static size_t count_fields(struct slice rest)
{
    size_t count = 0;
    for (struct field field; rest.size; count++)
        if (!take_field(&rest, &field))
            return 0;
    return count;
}

static void mutate(struct mutation *mutation, struct slice bytes, int depth, struct buffer *out);

static void mutate_field(struct mutation *mutation, struct field field, int depth,
                         struct buffer *out)
{
    uint64_t *random = &mutation->random;
    struct buffer inner = {0};
    uint64_t choice = random_below(random, depth ? 10 : 40);
    if (choice == 0)
        return;
    if (choice <= 2)
        put_field(out, field);
    if (choice == 2) {
        field = (struct field){.number = 1 + random_below(random, 20),
                               .type = (unsigned)random_below(random, 3),
                               .value = awkward_number(random, 1)};
    } else if (choice == 3) {
        field.number += random_below(random, 9) - 4;
    } else if (field.type == BYTES) {
        mutate(mutation, field.bytes, depth + 1, &inner);
        field.bytes = buffer_slice(&inner);
    } else {
        field.value = awkward_number(random, field.value);
    }
    put_field(out, field);
    buffer_free(&inner);
}

static void mutate(struct mutation *mutation, struct slice bytes, int depth, struct buffer *out)
{
    uint64_t *random = &mutation->random;
    size_t count = depth < MAX_DEPTH ? count_fields(bytes) : 0;
    if (!count && random_below(random, 8) == 0) {
        /* It may be a packed list, or an empty message. */
        buffer_append(out, bytes.data, bytes.size - (bytes.size && random_below(random, 2)));
        if (random_below(random, 2))
            put_varint(out, (1 + random_below(random, 12)) << 3);
        put_varint(out, awkward_number(random, 1));
    } else if (!count || random_below(random, 16) == 0) {
        buffer_reserve(out, bytes.size + GROWTH_BYTES);
        buffer_append(out, bytes.data, bytes.size);
        out->size = mutation->blind(out->data, bytes.size, bytes.size + GROWTH_BYTES);
    } else {
        size_t chosen = random_below(random, count);
        struct field field;
        for (size_t i = 0; take_field(&bytes, &field); i++) {
            /* Half of a message's mutations would otherwise be spent on its heading. */
            if (i == chosen && field.type != BYTES && i + 1 < count && random_below(random, 2))
                chosen++;
            if (i == chosen)
                mutate_field(mutation, field, depth, out);
            else
                put_field(out, field);
        }
    }
}

size_t fuzz_mutate(uint8_t *data, size_t size, size_t room, uint64_t seed, blind_mutator *blind)
{
    struct buffer out = {0};
    mutate(&(struct mutation){seed, blind}, (struct slice){data, size}, 0, &out);
    if (out.size && out.size <= room) {
        size = out.size;
        memcpy(data, out.data, size);
    }
    buffer_free(&out);
    return size;
}
