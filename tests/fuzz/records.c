#include "tests/fuzz/records.h"

static void *keep(struct records *records, const void *data, size_t size)
{
    return memcpy(memory_must(arena_allocate(&records->arena, size + 1)), data, size);
}

static struct metadata_item *find(const struct records *records, const char *key)
{
    VECTOR_EACH (item, &records->items)
        if (strcmp(item->key, key) == 0)
            return item;
    return NULL;
}

static struct metadata_item put(struct records *records, struct metadata_item item,
                                const struct tap *tap)
{
    const struct metadata_item *old = find(records, item.key);
    if (old)
        VECTOR_REMOVE(&records->items, old - records->items.items, 1);
    if (tap)
        item.value = tap->pass(tap->context, item.value);
    item.key = keep(records, item.key, strlen(item.key) + 1);
    item.revision = records->revision;
    if (item.value.size) {
        item.value.data = keep(records, item.value.data, item.value.size);
        VECTOR_PUSH(&records->items, item);
    }
    return item;
}

struct metadata_result *records_run(struct records *records, const struct metadata_request *request,
                                    const struct tap *tap)
{
    struct metadata_result result = {.ticket = request->ticket};
    size_t most = records->items.count + request->check_count + request->write_count + 1;
    struct metadata_item *found =
        memory_must(arena_allocate(&records->arena, most * sizeof(*found)));
    VECTOR_EACH (item, &records->items)
        if (request->op == METADATA_LIST && item->revision > request->after_revision)
            found[result.item_count++] = *item;
    for (size_t i = 0; i < request->check_count; i++) {
        const struct metadata_item *item = find(records, request->checks[i].key);
        if (item)
            found[result.item_count++] = *item;
        if (request->op == METADATA_SWAP &&
            request->checks[i].revision != (item ? item->revision : 0))
            result.outcome = METADATA_CONFLICT;
    }
    if (request->op == METADATA_SWAP && result.outcome == METADATA_DONE) {
        records->revision++;
        result.item_count = 0;
        for (size_t i = 0; i < request->write_count; i++) {
            found[result.item_count] = put(records, request->writes[i], tap);
            result.item_count += found[result.item_count].value.size > 0;
        }
    }
    result.items = found;
    result.revision = records->revision;
    return keep(records, &result, sizeof(result));
}

void records_free(struct records *records)
{
    VECTOR_FREE(&records->items);
    arena_free(&records->arena);
}
