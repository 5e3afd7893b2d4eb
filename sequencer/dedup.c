#include "sequencer/dedup.h"

#include "proto/limits.h"

#include <stddef.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    UNIT_BYTES = 8,
    CHUNK_UNITS = 128,
    HEADER_BYTES = offsetof(struct dedup_id, bytes),
    OVERHEAD_BYTES = 24, /* a share of the slots */
    FEWEST_SLOTS = 8,
};

/* Open addressing, with linear probing. */
struct dedup_slot {
    uint32_t hash; /* 0 if the slot is free */
    uint32_t place;
};

static size_t units_of(size_t id_size)
{
    return (HEADER_BYTES + id_size + UNIT_BYTES - 1) / UNIT_BYTES;
}

/* An id's share of a chunk that is full of ids of its length. For a long id that is far more than
 * its size. */
size_t dedup_cost(struct slice id)
{
    size_t in_a_chunk = CHUNK_UNITS / units_of(lesser(id.size, LIMIT_KEY_BYTES));
    return (size_t)CHUNK_UNITS * UNIT_BYTES / in_a_chunk + OVERHEAD_BYTES;
}

/* ---- The ids, in order of arrival. No id spans chunks, so a chunk may end in zeros. */

static struct dedup_id *id_at(const struct dedup *dedup, uint64_t place)
{
    uint64_t *chunk = dedup->chunks.items[place / CHUNK_UNITS - dedup->first_chunk];
    return (struct dedup_id *)(chunk + place % CHUNK_UNITS);
}

static size_t units_left(uint64_t place)
{
    return CHUNK_UNITS - place % CHUNK_UNITS;
}

static struct slice name_of(const struct dedup_id *id)
{
    return (struct slice){id->bytes, id->size};
}

/* Moves `*place` on to the next id that counts. */
static const struct dedup_id *seek(const struct dedup *dedup, uint64_t *place)
{
    for (*place = greater(*place, dedup->first); *place < dedup->end;) {
        const struct dedup_id *id = units_left(*place) >= units_of(1) ? id_at(dedup, *place) : NULL;
        if (id && id->size && !id->replaced)
            return id;
        *place += id && id->size ? units_of(id->size) : units_left(*place);
    }
    return NULL;
}

static uint64_t line_extend(struct dedup *dedup, size_t units)
{
    if (units_left(dedup->end) < units)
        dedup->end += units_left(dedup->end);
    if (dedup->end % CHUNK_UNITS == 0)
        VECTOR_PUSH(&dedup->chunks, memory_zeroed(CHUNK_UNITS, UNIT_BYTES));
    dedup->end += units;
    return dedup->end - units;
}

static void line_cut(struct dedup *dedup, uint64_t first)
{
    for (uint64_t chunk = dedup->first / CHUNK_UNITS; chunk < first / CHUNK_UNITS; chunk++)
        free(dedup->chunks.items[chunk - dedup->first_chunk]);
    dedup->first = first;
    size_t freed = first / CHUNK_UNITS - dedup->first_chunk;
    if (freed > dedup->chunks.count / 2) {
        VECTOR_REMOVE(&dedup->chunks, 0, freed);
        dedup->first_chunk += freed;
    }
}

/* ---- The index */

/* The hash is seeded with the table's address, so that a client cannot choose ids that collide. */
static uint32_t hash_of(const struct dedup *dedup, struct slice id)
{
    uint32_t hash = (uint32_t)XXH3_64bits_withSeed(id.data, id.size, (uintptr_t)dedup);
    return hash ? hash : 1;
}

static uint64_t place_in(const struct dedup *dedup, const struct dedup_slot *slot)
{
    return dedup->first + (uint32_t)(slot->place - (uint32_t)dedup->first);
}

/* The id's slot, or the free one where it belongs. */
static struct dedup_slot *probe(const struct dedup *dedup, struct slice id, uint32_t hash)
{
    for (size_t index = hash;; index++) {
        struct dedup_slot *slot = &dedup->slots[index & (dedup->slot_count - 1)];
        if (!slot->hash ||
            (slot->hash == hash && slice_equal(id, name_of(id_at(dedup, place_in(dedup, slot))))))
            return slot;
    }
}

static void index_resize(struct dedup *dedup, size_t slot_count)
{
    struct dedup_slot *slots = memory_zeroed(slot_count, sizeof(*slots));
    for (size_t i = 0; i < dedup->slot_count; i++) {
        if (!dedup->slots[i].hash)
            continue;
        size_t index = dedup->slots[i].hash;
        while (slots[index & (slot_count - 1)].hash)
            index++;
        slots[index & (slot_count - 1)] = dedup->slots[i];
    }
    free(dedup->slots);
    dedup->slots = slots;
    dedup->slot_count = slot_count;
}

/* Later slots move up into the gap, unless that would put them before their own start. */
static void index_remove(struct dedup *dedup, struct slice id)
{
    struct dedup_slot *slots = dedup->slots;
    size_t mask = dedup->slot_count - 1;
    size_t gap = (size_t)(probe(dedup, id, hash_of(dedup, id)) - slots);
    for (size_t i = (gap + 1) & mask; slots[i].hash; i = (i + 1) & mask) {
        if (((i - slots[i].hash) & mask) >= ((i - gap) & mask)) {
            slots[gap] = slots[i];
            gap = i;
        }
    }
    slots[gap].hash = 0;
}

/* The place of the id, or `end`. */
static uint64_t look_up(const struct dedup *dedup, struct slice id)
{
    if (!id.size || !dedup->count)
        return dedup->end;
    const struct dedup_slot *slot = probe(dedup, id, hash_of(dedup, id));
    return slot->hash ? place_in(dedup, slot) : dedup->end;
}

/* ---- The table */

uint64_t dedup_find(const struct dedup *dedup, struct slice id)
{
    uint64_t place = look_up(dedup, id);
    return place < dedup->end ? id_at(dedup, place)->seq : 0;
}

uint64_t dedup_place_after(const struct dedup *dedup, struct slice id, uint64_t seq)
{
    uint64_t place = look_up(dedup, id);
    return place < dedup->end && id_at(dedup, place)->seq == seq ? place + units_of(id.size) : 0;
}

const struct dedup_id *dedup_next(const struct dedup *dedup, uint64_t *place, uint64_t last_seq)
{
    const struct dedup_id *id = seek(dedup, place);
    if (!id || id->seq > last_seq)
        return NULL;
    *place += units_of(id->size);
    return id;
}

void dedup_add(struct dedup *dedup, struct slice id, uint64_t seq, uint64_t time_ms)
{
    if (!id.size || id.size > LIMIT_KEY_BYTES)
        return;
    if (dedup->count >= dedup->slot_count / 4 * 3)
        index_resize(dedup, greater(FEWEST_SLOTS, 2 * dedup->slot_count));
    uint32_t hash = hash_of(dedup, id);
    struct dedup_slot *slot = probe(dedup, id, hash);
    if (slot->hash) {
        id_at(dedup, place_in(dedup, slot))->replaced = true;
    } else {
        dedup->count++;
        dedup->charged_bytes += dedup_cost(id);
        *dedup->used_bytes += dedup_cost(id);
    }
    uint64_t place = line_extend(dedup, units_of(id.size));
    *slot = (struct dedup_slot){hash, (uint32_t)place};
    struct dedup_id *added = id_at(dedup, place);
    added->seq = seq;
    added->time_ms = time_ms;
    added->size = (uint16_t)id.size;
    memcpy(added->bytes, id.data, id.size);
    dedup->newest_ms = greater(dedup->newest_ms, time_ms);
}

static void forget_all(struct dedup *dedup)
{
    uint64_t end = dedup->end + units_left(dedup->end) % CHUNK_UNITS;
    line_cut(dedup, end);
    VECTOR_FREE(&dedup->chunks);
    free(dedup->slots);
    *dedup->used_bytes -= dedup->charged_bytes;
    *dedup = (struct dedup){.first = end,
                            .end = end,
                            .first_chunk = end / CHUNK_UNITS,
                            .used_bytes = dedup->used_bytes};
}

/* Returns the bytes that it frees. */
static size_t forget(struct dedup *dedup, const struct dedup_id *id)
{
    index_remove(dedup, name_of(id));
    dedup->count--;
    return dedup_cost(name_of(id));
}

static void shrink(struct dedup *dedup, size_t freed_bytes)
{
    dedup->charged_bytes -= freed_bytes;
    *dedup->used_bytes -= freed_bytes;
    if (!dedup->count)
        forget_all(dedup);
    else if (dedup->slot_count > FEWEST_SLOTS && dedup->count < dedup->slot_count / 4)
        index_resize(dedup, dedup->slot_count / 2);
}

/* Forgets ids from the oldest on, until one has a later stamp or seq_id than these. */
static void forget_oldest(struct dedup *dedup, uint64_t time_ms, uint64_t last_seq)
{
    size_t freed_bytes = 0;
    uint64_t place = dedup->first;
    for (const struct dedup_id *id;
         (id = seek(dedup, &place)) && id->time_ms <= time_ms && id->seq <= last_seq;
         place += units_of(id->size))
        freed_bytes += forget(dedup, id);
    line_cut(dedup, place);
    shrink(dedup, freed_bytes);
}

void dedup_expire(struct dedup *dedup, uint64_t time_ms)
{
    if (dedup->count && dedup->newest_ms <= time_ms)
        forget_all(dedup);
    else if (dedup->count)
        forget_oldest(dedup, time_ms, UINT64_MAX);
}

void dedup_cut(struct dedup *dedup, uint64_t last_seq)
{
    if (dedup->count)
        forget_oldest(dedup, UINT64_MAX, last_seq);
}

bool dedup_forget(struct dedup *dedup, const struct bitmap *seqs)
{
    size_t freed_bytes = 0;
    uint64_t place = dedup->first;
    for (const struct dedup_id *id; (id = seek(dedup, &place)); place += units_of(id->size)) {
        if (!bitmap_has(seqs, id->seq))
            continue;
        freed_bytes += forget(dedup, id);
        id_at(dedup, place)->replaced = true;
    }
    if (freed_bytes)
        shrink(dedup, freed_bytes);
    return freed_bytes;
}
