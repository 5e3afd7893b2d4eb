#include "gateway/kafka/names.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <stdio.h>

#define ESCAPE "_-"
#define HASH_MARK ESCAPE "-"

enum {
    ESCAPE_BYTES = sizeof(ESCAPE) - 1,
    ESCAPED_BYTES = ESCAPE_BYTES + 2,
    HASH_BYTES = 16,
    KEPT_BYTES = LIMIT_NAME_BYTES - (sizeof(HASH_MARK) - 1) - 2 * HASH_BYTES,
};

bool kafka_queue_name(struct slice topic, struct native_name *queue)
{
    *queue = (struct native_name){0};
    if (!name_valid(topic.data, topic.size))
        return false;
    memcpy(queue->text, topic.data, topic.size);
    return true;
}

static bool has_escape_at(struct slice text, size_t at)
{
    return text.size - at >= ESCAPE_BYTES && memcmp(text.data + at, ESCAPE, ESCAPE_BYTES) == 0;
}

static void end_with_hash(struct slice group_id, struct native_name *group)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256(group_id.data, group_id.size, hash);
    char *at = stpcpy(group->text + KEPT_BYTES, HASH_MARK);
    for (size_t i = 0; i < HASH_BYTES; i++)
        snprintf(at + 2 * i, 3, "%02x", hash[i]);
}

bool kafka_group_name(struct slice group_id, struct native_name *group)
{
    *group = (struct native_name){0};
    for (size_t i = 0, size = 0; i < group_id.size; i++) {
        bool plain = name_valid(group_id.data + i, 1) && !has_escape_at(group_id, i);
        size_t width = plain ? 1 : ESCAPED_BYTES;
        if (size + width > LIMIT_NAME_BYTES) {
            end_with_hash(group_id, group);
            break;
        }
        snprintf(group->text + size, width + 1, plain ? "%c" : ESCAPE "%02x", group_id.data[i]);
        size += width;
    }
    return group_id.size > 0;
}

struct slice kafka_group_id(struct slice group, struct native_name *room)
{
    *room = (struct native_name){0};
    struct slice id = {(const uint8_t *)room->text, 0};
    for (size_t i = 0; i < group.size && id.size < LIMIT_NAME_BYTES; id.size++) {
        char digits[3] = "";
        if (has_escape_at(group, i) && group.size - i >= ESCAPED_BYTES)
            memcpy(digits, group.data + i + ESCAPE_BYTES, 2);
        bool escaped = isxdigit((uint8_t)digits[0]) && isxdigit((uint8_t)digits[1]);
        room->text[id.size] = (char)(escaped ? strtoul(digits, NULL, 16) : group.data[i]);
        i += escaped ? ESCAPED_BYTES : 1;
    }
    struct native_name again;
    kafka_group_name(id, &again);
    return slice_equal(slice_of_text(again.text), group) ? id : group;
}
