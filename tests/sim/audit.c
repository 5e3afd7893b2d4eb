/* The model's checks that need a partition's whole history: those of the log here, and those of the
 * groups in audit_eras.c. */
#include "tests/sim/audit_eras.h"
#include "tests/sim/reasons.h"
#include "tests/sim/times.h"

static bool is_watched(const struct partition_model *partition, const struct message *message)
{
    return message->partition == partition && !message->forfeited;
}

/* A batch of unknown outcome is stored if a client has seen any of it. */
static bool batch_seen(const struct world *world, const struct message *message)
{
    for (size_t i = message->batch; i < world->model->messages.count; i++) {
        const struct message *other = world->model->messages.items[i];
        if (other->batch != message->batch)
            break;
        if (other->seq)
            return true;
    }
    return false;
}

/* A seq_id that no client saw must hold a message whose enqueue has an unknown outcome. */
static void audit_density(struct world *world, struct partition_model *partition, uint64_t tail)
{
    REQUIRE(world, tail >= partition->slots.count,
            SEQ_FORMAT " is the tail, but clients saw up to seq %zu", SEQ_OF(partition, tail),
            partition->slots.count);
    while (partition->slots.count < tail)
        VECTOR_PUSH(&partition->slots, (struct slot){.known_tick = world_tick(world)});
    uint64_t may_be_stored = 0, surely_stored = 0, holes = 0;
    VECTOR_EACH (each, &world->model->messages) {
        const struct message *message = *each;
        if (!is_watched(partition, message) || message->fate != FATE_OPEN)
            continue;
        world->counters->unknown_yet_stored += message->seq > 0;
        may_be_stored += !message->seq;
        surely_stored += !message->seq && !message->dedup_id[0] && batch_seen(world, message);
    }
    for (uint64_t seq = 1; seq <= tail; seq++) {
        holes += !model_slot(partition, seq)->message;
        REQUIRE(world, holes <= may_be_stored || partition->queue->loss_over_tick,
                SEQ_FORMAT " is a hole", SEQ_OF(partition, seq));
    }
    REQUIRE(world, holes >= surely_stored, "%s/%u holds only a part of a batch",
            partition->queue->name, partition->index);
}

static void audit_duplicate(struct world *world, const struct partition_model *partition,
                            const struct message *message)
{
    uint64_t seq = message->seq;
    REQUIRE(world, message->dedup_id[0], "message %u has no dedup id, yet is not stored",
            message->index);
    REQUIRE(world, seq >= 1 && seq <= partition->slots.count,
            "message %u is a duplicate of " SEQ_FORMAT ", which does not exist", message->index,
            SEQ_OF(partition, seq));
    const struct message *first = model_slot(partition, seq)->message;
    REQUIRE(world,
            !first || (model_is_original(partition, seq) &&
                       strcmp(first->dedup_id, message->dedup_id) == 0),
            "message %u got " SEQ_FORMAT ", which is not the first with its dedup id",
            message->index, SEQ_OF(partition, seq));
    uint64_t window_ms = partition->queue->settings.dedup_window_ms;
    REQUIRE(world, message->sent_tick < times_last_aged(world, partition, seq, window_ms),
            "message %u is a duplicate of " SEQ_FORMAT ", whose dedup window was over",
            message->index, SEQ_OF(partition, seq));
}

static void audit_dedup_id_is_new(struct world *world, const struct partition_model *partition,
                                  const struct message *message)
{
    uint64_t window_ms = partition->queue->settings.dedup_window_ms;
    for (uint64_t seq = message->seq - 1; seq > 0; seq--) {
        const struct message *earlier = model_slot(partition, seq)->message;
        if (!model_is_original(partition, seq) || strcmp(earlier->dedup_id, message->dedup_id) != 0)
            continue;
        REQUIRE(world,
                earlier->batch != message->batch &&
                    times_first_aged(world, partition, seq, window_ms) <=
                        times_last_aged(world, partition, message->seq, 0),
                SEQ_FORMAT " is stored within the dedup window of seq %lu",
                SEQ_OF(partition, message->seq), seq);
        world->counters->dedup_ids_reused++;
        return;
    }
}

void model_audit(struct world *world, struct partition_model *partition,
                 const Wire__PartitionState *state)
{
    audit_density(world, partition, state->tail);
    VECTOR_EACH (each, &world->model->messages) {
        const struct message *message = *each;
        if (!is_watched(partition, message))
            continue;
        if (message->fate == FATE_DUPLICATE)
            audit_duplicate(world, partition, message);
        else if (message->seq && message->dedup_id[0])
            audit_dedup_id_is_new(world, partition, message);
    }
    audit_eras(world, partition, state);
    reasons_audit(world, partition);
}
