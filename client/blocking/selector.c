#include "client/blocking/selector.h"

static shardq_status check(shardq_client *client, const shardq_selector *given, size_t size)
{
    if (!given || size < sizeof(*given))
        return client_fail(client, SHARDQ_INVALID,
                           "give a selector, and sizeof(shardq_selector) as selector_size");
    for (size_t i = sizeof(*given); i < size; i++)
        if (((const uint8_t *)given)[i])
            return client_fail(client, SHARDQ_UNSUPPORTED,
                               "a selector has a member that this libshardq lacks; upgrade it");
    if (!key_valid(given->key.data, given->key.size))
        return client_fail(client, SHARDQ_TOO_LARGE, "a key may be at most 128 characters");
    if (given->text.size > LIMIT_REASON_BYTES)
        return client_fail(client, SHARDQ_TOO_LARGE,
                           "the text to look for may be at most 1024 bytes");
    const char *group = given->failed_in;
    if (group && !name_valid((const uint8_t *)group, strlen(group)))
        return client_fail(client, SHARDQ_INVALID, "a group's name must be " NAME_RULE);
    return SHARDQ_OK;
}

static ProtobufCBinaryData copy(uint8_t *room, shardq_bytes bytes)
{
    if (bytes.data)
        memcpy(room, bytes.data, bytes.size);
    return (ProtobufCBinaryData){bytes.size, room};
}

shardq_status selection_read(shardq_client *client, const char *queue, const shardq_selector *given,
                             size_t size, struct selection *selection)
{
    shardq_status status = check(client, given, size);
    if (status == SHARDQ_OK)
        status = client_count_partitions(client, queue, false, &selection->partitions);
    if (status != SHARDQ_OK)
        return status;
    Wire__Selector *wire = &selection->wire;
    wire__selector__init(wire);
    wire->seq = given->seq;
    wire->keyed_case = given->key.data ? WIRE__SELECTOR__KEYED_KEY : WIRE__SELECTOR__KEYED__NOT_SET;
    wire->key = copy(selection->key, given->key);
    wire->origin_group = copy(selection->group, shardq_text(given->failed_in));
    wire->text = copy(selection->text, given->text);

    bool placed = given->has_partition || given->partition;
    selection->partition = placed ? given->partition : SHARDQ_EVERY_PARTITION;
    selection->conditional =
        placed || wire->seq || given->key.data || wire->origin_group.len || wire->text.len;
    if (placed && given->partition >= selection->partitions)
        return client_fail(client, SHARDQ_INVALID,
                           "the queue has no such partition; they are numbered from 0");
    if (given->seq && !placed && selection->partitions > 1)
        return client_fail(client, SHARDQ_INVALID, SEQ_NEEDS_PARTITION);
    /* Messages without a key may be in any partition. */
    if (!placed && wire->key.len)
        selection->partition = key_partition(wire->key.data, wire->key.len, selection->partitions);
    return SHARDQ_OK;
}
