#include "broker/store/overlay.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "broker/store/store.h"

#include <stddef.h>

enum {
    KEY_SIZE_BYTES = 2,
    VALUE_SIZE_BYTES = 4,
    HEADER_BYTES = KEY_SIZE_BYTES + VALUE_SIZE_BYTES,
};

void overlay_copy(struct overlay *to, const struct overlay *from)
{
    memcpy(to, from, offsetof(struct overlay, offsets) + from->count * sizeof(*from->offsets));
    if (to->memory)
        payload_hold(to->memory);
}

void overlay_free(struct overlay *overlay)
{
    payload_release(overlay->memory);
    overlay->memory = NULL;
    overlay->size = overlay->freed_bytes = overlay->count = 0;
}

static struct overlay_write decode(const uint8_t *at)
{
    size_t key_size = load_le(at, KEY_SIZE_BYTES);
    size_t value_mark = load_le(at + KEY_SIZE_BYTES, VALUE_SIZE_BYTES);
    return (struct overlay_write){
        .key = {at + HEADER_BYTES, key_size},
        .value = {at + HEADER_BYTES + key_size, value_mark ? value_mark - 1 : 0},
        .removes = !value_mark,
    };
}

static size_t encoded_size(struct overlay_write write)
{
    return HEADER_BYTES + write.key.size + write.value.size;
}

struct overlay_write overlay_at(const struct overlay *overlay, size_t index)
{
    INVARIANT(index < overlay->count);
    return decode(overlay->memory->bytes.data + overlay->offsets[index]);
}

size_t overlay_search(const struct overlay *overlay, struct slice key)
{
    size_t low = 0;
    size_t high = overlay->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key_compare(overlay_at(overlay, middle).key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool overlay_add(struct overlay *overlay, struct overlay_write write)
{
    INVARIANT(write.key.size <= UINT16_MAX && !(write.removes && write.value.size));
    if (overlay->count == OVERLAY_KEYS || encoded_size(write) > OVERLAY_BYTES - overlay->size)
        return false;
    if (!overlay->memory)
        overlay->memory = memory_must(payload_adopt(
            &(struct buffer){memory_resize(NULL, OVERLAY_BYTES), OVERLAY_BYTES, OVERLAY_BYTES}));
    uint8_t *at = overlay->memory->bytes.data + overlay->size;
    store_le(at, KEY_SIZE_BYTES, write.key.size);
    store_le(at + KEY_SIZE_BYTES, VALUE_SIZE_BYTES, write.removes ? 0 : write.value.size + 1);
    memcpy(at + HEADER_BYTES, write.key.data, write.key.size);
    if (write.value.size)
        memcpy(at + HEADER_BYTES + write.key.size, write.value.data, write.value.size);

    size_t index = overlay_search(overlay, write.key);
    uint32_t *offset = &overlay->offsets[index];
    if (index == overlay->count || !slice_equal(overlay_at(overlay, index).key, write.key))
        memmove(offset + 1, offset, (overlay->count++ - index) * sizeof(*offset));
    *offset = (uint32_t)overlay->size;
    overlay->size += encoded_size(write);
    return true;
}

bool overlay_add_encoded(struct overlay *overlay, struct slice encoded)
{
    while (encoded.size >= HEADER_BYTES) {
        struct overlay_write write = decode(encoded.data);
        size_t size = encoded_size(write);
        if (size > encoded.size || !overlay_add(overlay, write))
            return false;
        encoded = (struct slice){encoded.data + size, encoded.size - size};
    }
    return !encoded.size;
}

struct slice overlay_since(const struct overlay *overlay, size_t size)
{
    INVARIANT(overlay->memory && size <= overlay->size);
    return (struct slice){overlay->memory->bytes.data + size, overlay->size - size};
}
