#include "metadata/etcd/json.h"

#include "base/invariant.h"
#include "base/text.h"

#include <inttypes.h>

static json_t *take_bytes(struct buffer bytes)
{
    json_t *string = base64_json(buffer_slice(&bytes));
    buffer_free(&bytes);
    return string;
}

json_t *etcd_json_key(const char *prefix, const char *key)
{
    struct buffer full = {0};
    append_text(&full, prefix);
    append_text(&full, key);
    return take_bytes(full);
}

json_t *etcd_json_number(uint64_t number)
{
    return memory_must(json_sprintf("%" PRIu64, number));
}

json_t *etcd_json_range(const char *prefix, const char *after_key)
{
    struct buffer first = {0};
    append_format(&first, "%s%s", prefix, after_key ? after_key : "");
    buffer_append(&first, "", 1);
    struct buffer end = {0};
    append_text(&end, prefix);
    end.data[end.size - 1]++; /* the first key that does not have the prefix */
    return JSON("{s:o, s:o}", "key", take_bytes(first), "range_end", take_bytes(end));
}

void etcd_json_append(json_t *array, json_t *taken)
{
    INVARIANT(json_array_append_new(array, taken) == 0);
}

void etcd_json_set(json_t *object, const char *field, json_t *taken)
{
    INVARIANT(json_object_set_new_nocheck(object, field, taken) == 0);
}

char *etcd_json_print(json_t *taken)
{
    char *text = memory_must(json_dumps(taken, JSON_COMPACT));
    json_decref(taken);
    return text;
}

uint64_t etcd_json_read_number(const json_t *object, const char *field)
{
    const char *digits = json_string_value(json_object_get(object, field));
    return digits ? strtoull(digits, NULL, 10) : 0;
}

uint64_t etcd_json_read_revision(const json_t *response)
{
    return etcd_json_read_number(json_object_get(response, "header"), "revision");
}

static bool read_bytes(const json_t *object, const char *field, struct buffer *room,
                       struct slice *bytes)
{
    const json_t *string = json_object_get(object, field);
    struct slice text = {(const uint8_t *)json_string_value(string), json_string_length(string)};
    return base64_decode(text, buffer_extend(room, text.size + 1), bytes);
}

bool etcd_json_read_item(const char *prefix, const json_t *key_value, struct item_list *items)
{
    struct buffer key_room = {0}, value_room = {0};
    struct slice key, value;
    size_t skipped = strlen(prefix);
    uint64_t revision = etcd_json_read_number(key_value, "mod_revision");
    bool sound = revision && read_bytes(key_value, "key", &key_room, &key) && key.size > skipped &&
                 read_bytes(key_value, "value", &value_room, &value);
    if (sound) {
        item_list_add(items, (struct slice){key.data + skipped, key.size - skipped}, value,
                      revision);
        VECTOR_PUSH(&items->first_revisions, etcd_json_read_number(key_value, "create_revision"));
    }
    buffer_free(&key_room);
    buffer_free(&value_room);
    return sound;
}

bool etcd_json_read_items(const char *prefix, const json_t *range, struct item_list *items)
{
    const json_t *key_values = json_object_get(range, "kvs");
    for (size_t i = 0; i < json_array_size(key_values); i++)
        if (!etcd_json_read_item(prefix, json_array_get(key_values, i), items))
            return false;
    return json_is_object(range);
}
