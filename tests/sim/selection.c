#include "tests/sim/selection.h"

#include "tests/sim/client.h"

/* NULL if the seq_id that it picks is not known. */
static const struct message *any_message(struct world *world, const struct queue_model *queue)
{
    const struct partition_model *partition =
        &queue->partitions[world_between(world, 0, queue->settings.partitions - 1)];
    uint64_t tail = partition->slots.count;
    return tail ? model_slot(partition, tail - world_between(world, 0, lesser(tail - 1, 20)))
                      ->message
                : NULL;
}

static const char *any_group(struct world *world)
{
    return model_group_name((uint32_t)world_between(world, 0, MODEL_GROUPS - 1));
}

struct selection selection_for_find(struct world *world, const struct queue_model *queue)
{
    const struct queue_model *source = queue->source;
    const struct message *message = any_message(world, source ? source : queue);
    struct selection selection = {0};
    if (message && world_chance(world, 500))
        selection.key = message->key;
    /* The mark and all digits but the last are in ten bodies, and in nothing else. */
    if (message && world_chance(world, 400))
        selection.text = (struct slice){message->body.data, BODY_DIGITS};
    if (message && world_chance(world, 150))
        selection.seq = message->seq;
    if (world_chance(world, source ? 500 : 30))
        selection.origin_group = any_group(world);
    return selection;
}

struct selection selection_for_redrive(struct world *world, const struct queue_model *source)
{
    const struct message *message = any_message(world, source);
    if (message && world_chance(world, 600))
        return (struct selection){.key = message->key};
    return (struct selection){.origin_group = any_group(world)};
}

Wire__Selector selection_on_wire(const struct selection *selection)
{
    Wire__Selector selector = WIRE__SELECTOR__INIT;
    selector.seq = selection->seq;
    selector.text = (ProtobufCBinaryData){selection->text.size, (uint8_t *)selection->text.data};
    if (selection->key) {
        selector.keyed_case = WIRE__SELECTOR__KEYED_KEY;
        selector.key = binary_of_text(selection->key);
    }
    if (selection->origin_group)
        selector.origin_group = binary_of_text(selection->origin_group);
    return selector;
}

bool selection_matches(const struct selection *selection, uint64_t seq,
                       const struct message *message, const char *origin_group)
{
    struct slice text = selection->text;
    return (!selection->seq || selection->seq == seq) &&
           (!selection->key || strcmp(selection->key, message->key) == 0) &&
           (!text.size || memcmp(message->body.data, text.data, text.size) == 0) &&
           (!selection->origin_group ||
            (origin_group && strcmp(selection->origin_group, origin_group) == 0));
}
