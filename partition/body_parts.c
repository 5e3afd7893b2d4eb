#include "partition/body_parts.h"

#include "proto/binary.h"

enum {
    BODY_BYTES_PER_GAP_BYTE = 4 /* with a longer gap, sending it costs more than copying the body */
};

/* Takes the caller's hold of the payload. */
static void add_part(struct body_parts *self, struct slice bytes, struct payload *payload)
{
    VECTOR_PUSH(&self->parts, binary_of(bytes));
    VECTOR_PUSH(&self->payloads, payload);
    self->payload_bytes += payload->bytes.capacity;
}

static void end_copies(struct body_parts *self)
{
    struct slice bytes = buffer_slice(&self->copies);
    if (bytes.size)
        add_part(self, bytes, memory_must(payload_adopt(&self->copies)));
}

static void end_stretch(struct body_parts *self)
{
    if (!self->block)
        return;
    if (payload_is_mostly(self->block, self->stretch)) {
        end_copies(self);
        add_part(self, self->stretch, self->block);
    } else {
        buffer_append(&self->copies, self->stretch.data, self->stretch.size);
        payload_release(self->block);
    }
    self->block = NULL;
}

void body_parts_add(struct body_parts *self, struct slice body, struct payload *block,
                    bool may_join)
{
    if (may_join && block && block == self->block) {
        size_t gap = (size_t)(body.data - self->stretch.data) - self->stretch.size;
        if (gap <= body.size / BODY_BYTES_PER_GAP_BYTE) {
            VECTOR_PUSH(&self->gaps, (uint32_t)gap);
            self->stretch.size += gap + body.size;
            return;
        }
    }
    end_stretch(self);
    VECTOR_PUSH(&self->gaps, 0);
    if (block) {
        self->block = payload_hold(block);
        self->stretch = body;
    } else {
        buffer_append(&self->copies, body.data, body.size);
    }
}

void body_parts_finish(struct body_parts *self, Wire__Batch *batch)
{
    end_stretch(self);
    end_copies(self);
    batch->body_parts = self->parts.items;
    batch->n_body_parts = self->parts.count;
    batch->body_gaps = self->gaps.items;
    batch->n_body_gaps = self->gaps.count;
}

size_t body_parts_bytes(const struct body_parts *self)
{
    return self->payload_bytes + self->copies.capacity +
           (self->block ? self->block->bytes.capacity : 0);
}

void body_parts_free(struct body_parts *self)
{
    payloads_release(&self->payloads);
    payload_release(self->block);
    buffer_free(&self->copies);
    VECTOR_FREE(&self->parts);
    VECTOR_FREE(&self->gaps);
}
