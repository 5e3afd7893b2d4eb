#include "tests/sim/copies.h"

struct copies {
    uint32_t stores_replaced[MAX_MACHINES];
    VECTOR(const struct message *) fewer; /* lost a copy since the last check */
};

void copies_create(struct world *world)
{
    world->copies = NEW(struct copies);
}

void copies_destroy(struct world *world)
{
    VECTOR_FREE(&world->copies->fewer);
    free(world->copies);
}

static uint64_t store_bit(const struct world *world, int host)
{
    return UINT64_C(1) << (world->copies->stores_replaced[host] * MAX_MACHINES + host) % 64;
}

void copies_count(struct world *world, int host, struct slice value, int change)
{
    const uint8_t *end = value.data + value.size;
    for (const uint8_t *at = value.data; (at = memchr(at, BODY_MARK, end - at)); at++) {
        struct message *message = model_message_at(world, (struct slice){at, end - at});
        if (!message)
            continue;
        message->copies[host] += change;
        message->stores_ever |= store_bit(world, host);
        if (!message->copies[host])
            VECTOR_PUSH(&world->copies->fewer, message);
    }
}

void copies_forget_store(struct world *world, int host)
{
    VECTOR_EACH (message, &world->model->messages) {
        (*message)->copies[host] = 0;
        VECTOR_PUSH(&world->copies->fewer, *message);
    }
    world->copies->stores_replaced[host]++;
    copies_check_none_lost(world);
}

static bool needed(const struct message *message)
{
    const struct queue_model *queue = message->partition->queue;
    return message->seq && message->fate != FATE_DUPLICATE && !queue->deleting &&
           message->released_groups != (1U << queue->group_count) - 1;
}

static uint32_t stores_holding(const struct message *message)
{
    uint32_t stores = 0;
    for (int host = 0; host < MAX_MACHINES; host++)
        stores += message->copies[host] > 0;
    return stores;
}

void copies_check_quorum(struct world *world, const struct message *message)
{
    uint32_t stores = (uint32_t)__builtin_popcountll(message->stores_ever);
    REQUIRE(world, stores >= world->shape.quorum,
            "a client heard of message %u when only %u stores had it", message->index, stores);
}

void copies_check_none_lost(struct world *world)
{
    VECTOR_EACH (message, &world->copies->fewer)
        REQUIRE(world, !needed(*message) || stores_holding(*message),
                "the last copy of " SEQ_FORMAT " is gone",
                SEQ_OF((*message)->partition, (*message)->seq));
    world->copies->fewer.count = 0;
}

const struct message *copies_find_short(const struct world *world)
{
    VECTOR_EACH (message, &world->model->messages)
        if (needed(*message) && stores_holding(*message) < world->shape.replicas)
            return *message;
    return NULL;
}

const struct message *copies_find_on(const struct world *world, int host)
{
    VECTOR_EACH (message, &world->model->messages)
        if ((*message)->copies[host])
            return *message;
    return NULL;
}
