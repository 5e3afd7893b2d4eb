#include "tests/sim/export_model.h"

#include "proto/batch.h"
#include "proto/binary.h"
#include "proto/part.h"
#include "tests/sim/era.h"
#include "tests/sim/reasons.h"
#include "tests/sim/times.h"

#define CHECK(world, export, condition, seq, text) \
    REQUIRE(world, condition, SEQ_FORMAT " " text, SEQ_OF((export)->cut.partition, seq))

static struct exported_slot *exported_at(struct world *world, const struct export_model *export,
                                         uint64_t seq)
{
    CHECK(world, export, seq >= 1 && seq <= export->slots.count, seq,
          "is beyond the export's tail");
    return &export->slots.items[seq - 1];
}

static struct era *era_at_cut(struct world *world, const struct export_model *export,
                              uint32_t group)
{
    struct asking cut = export->cut;
    cut.group = group;
    return era_of(world, &cut);
}

/* ---- The parts */

static void add_messages(struct world *world, struct export_model *export,
                         const Wire__StoredMessages *stored)
{
    while (export->slots.count < stored->through)
        VECTOR_PUSH(&export->slots, (struct exported_slot){0});
    if (!stored->messages)
        return;
    model_seen(world, export->cut, stored->messages);
    uint64_t seq = 0, time_ms = 0;
    for (size_t i = 0; i < stored->messages->n_seq_steps; i++) {
        seq += stored->messages->seq_steps[i];
        time_ms += stored->messages->time_steps[i];
        *exported_at(world, export, seq) = (struct exported_slot){
            .message = model_slot(export->cut.partition, seq)->message, .time_ms = time_ms};
    }
}

static void add_group(struct world *world, struct export_model *export,
                      const Wire__GroupProgress *progress)
{
    const struct queue_model *queue = export->cut.partition->queue;
    uint32_t group = progress->id != queue->group_ids[0];
    REQUIRE(world, progress->id == queue->group_ids[group], "an export has an unknown group");
    uint64_t last = 0;
    for (size_t i = 0; i < progress->n_done; i += 2) {
        uint64_t first = last + progress->done[i];
        last = first + progress->done[i + 1];
        for (uint64_t seq = first; seq <= last; seq++)
            exported_at(world, export, seq)->groups[group].done = true;
    }
    for (size_t i = 0; i < progress->n_delivered_seqs; i++) {
        struct exported_slot *slot = exported_at(world, export, progress->delivered_seqs[i]);
        slot->groups[group].deliveries = progress->delivery_counts[i];
        slot->groups[group].due_ms = progress->released_at_ms[i] + progress->delays_ms[i];
        slot->groups[group].reason =
            progress->n_failures ? binary_slice(progress->failures[i]) : (struct slice){0};
    }
}

static void add_dedup_ids(struct world *world, struct export_model *export,
                          const Wire__DedupIds *ids)
{
    const struct partition_model *partition = export->cut.partition;
    for (size_t i = 0, at = 0; i < ids->n_sizes; at += ids->sizes[i++]) {
        uint64_t seq = ids->seqs[i];
        exported_at(world, export, seq)->has_dedup_id = true;
        const struct message *message =
            seq <= partition->slots.count ? model_slot(partition, seq)->message : NULL;
        struct slice id = {ids->ids.data + at, ids->sizes[i]};
        CHECK(world, export, !message || slice_equal(id, slice_of_text(message->dedup_id)), seq,
              "is exported with another's dedup id");
    }
}

/* To the model of the source, each group's progress is a peek that was made during the cut. */
static void check_slot(struct world *world, const struct export_model *export, uint64_t seq)
{
    struct partition_model *partition = export->cut.partition;
    const struct exported_slot *exported = exported_at(world, export, seq);
    for (uint32_t group = 0; group < partition->queue->group_count; group++) {
        bool done = exported->groups[group].done || !exported->message;
        struct era *era = era_at_cut(world, export, group);
        if (era && done)
            era_note_omitted(era, (struct range){seq, seq}, export->cut.answered_tick);
        else if (era)
            era_note_shown(world, era, seq, export->cut.tick);
        struct asking cut = export->cut;
        cut.group = group;
        if (!done)
            reasons_shown(world, &cut, seq, exported->groups[group].reason);
    }
    if (seq > partition->slots.count)
        return;
    struct slot *slot = model_slot(partition, seq);
    if (!exported->message &&
        (!slot->dropped_tick || slot->dropped_tick > export->cut.answered_tick))
        slot->dropped_tick = export->cut.answered_tick;
    if (!slot->message)
        return;
    CHECK(world, export, slot->message->sent_tick < export->cut.answered_tick, seq,
          "is exported, though it was sent after the cut");
    uint64_t window_ms = partition->queue->settings.dedup_window_ms;
    CHECK(world, export,
          exported->has_dedup_id || !slot->message->dedup_id[0] ||
              times_first_aged(world, partition, seq, window_ms) < world_tick(world),
          seq, "is exported without its dedup id");
}

static void check_whole(struct world *world, const struct export_model *export)
{
    uint64_t tail = export->slots.count;
    CHECK(world, export, tail >= export->cut.tail, tail + 1,
          "was stored before the cut, and is beyond the export's tail");
    uint64_t count = 0;
    for (uint64_t seq = 1; seq <= tail; seq++) {
        check_slot(world, export, seq);
        count += exported_at(world, export, seq)->message != NULL;
    }
    REQUIRE(world, count == export->count, "a cut counted %lu messages, and its export has %lu",
            export->count, count);
    world->counters->messages_exported += count;
}

void export_model_add(struct world *world, struct export_model *export, const Wire__Part *part)
{
    const char *error = part_check(part, export->slots.count);
    REQUIRE(world, !error, "an export's part is not well formed: %s", error);
    if (part->kind_case == WIRE__PART__KIND_MESSAGES)
        add_messages(world, export, part->messages);
    else if (part->kind_case == WIRE__PART__KIND_GROUP)
        add_group(world, export, part->group);
    else if (part->kind_case == WIRE__PART__KIND_DEDUP_IDS)
        add_dedup_ids(world, export, part->dedup_ids);
    else
        check_whole(world, export);
}

/* ---- The audit */

static void audit_delivery_counts(struct world *world, const struct export_model *export,
                                  struct era *era)
{
    for (uint64_t seq = 1; seq <= export->slots.count; seq++) {
        const struct exported_slot *slot = exported_at(world, export, seq);
        const struct exported_progress *progress = &slot->groups[era->group];
        VECTOR_EACH (delivery, &era_standing(era, seq)->deliveries) {
            bool counted =
                !slot->message || progress->done || progress->deliveries > (*delivery)->earlier;
            CHECK(world, export,
                  counted ? (*delivery)->asked_tick < export->cut.answered_tick
                          : (*delivery)->answered_tick > export->cut.tick,
                  seq, "is exported with deliveries that it did not have at the cut");
        }
    }
}

void export_model_audit(struct world *world, const struct export_model *export)
{
    const struct partition_model *partition = export->cut.partition;
    uint64_t tail = export->slots.count;
    CHECK(world, export, tail <= partition->slots.count, tail, "is exported, and does not exist");
    if (tail && tail < partition->slots.count) {
        const struct message *last = model_slot(partition, tail)->message;
        const struct message *next = model_slot(partition, tail + 1)->message;
        CHECK(world, export, !last || !next || last->batch != next->batch, tail,
              "ends an export in the middle of a batch");
    }
    for (uint32_t group = 0; group < partition->queue->group_count; group++) {
        struct era *era = era_at_cut(world, export, group);
        if (era)
            audit_delivery_counts(world, export, era);
    }
}

/* ---- The imported partition */

static bool is_waiting(const struct exported_slot *slot, uint32_t group)
{
    return slot->message && !slot->groups[group].done && !slot->groups[group].taken;
}

static void check_turn(struct world *world, const struct export_model *export, uint32_t group,
                       uint64_t seq)
{
    const struct exported_slot *slot = exported_at(world, export, seq);
    for (const struct exported_slot *before = export->slots.items; before < slot; before++)
        CHECK(world, export,
              !is_waiting(before, group) || !model_same_key(before->message, slot->message), seq,
              "overtook one of its key after the import");
    uint64_t due_ms = greater(slot->time_ms + slot->message->delay_ms, slot->groups[group].due_ms);
    CHECK(world, export, world->shape.wrong_clocks || WALL_START_MS + world->now_us / MS >= due_ms,
          seq, "lost its delay in the import");
}

void export_model_peeked(struct world *world, const struct export_model *export, uint32_t group,
                         const Wire__Messages *messages)
{
    uint64_t seq = 0;
    for (size_t i = 0; i < messages->n_seq_steps; i++) {
        seq += messages->seq_steps[i];
        struct slice reason = exported_at(world, export, seq)->groups[group].reason;
        CHECK(world, export, slice_equal(reasons_at(messages, i), reason), seq,
              "has another reason after the import");
        world->counters->reasons_imported += reason.size > 0;
    }
}

void export_model_taken(struct world *world, struct export_model *export, uint32_t group,
                        const Wire__Messages *messages)
{
    struct batch_cursor cursor = {.batch = messages->batch};
    struct batch_row row;
    uint64_t seq = 0, time_ms = 0;
    for (size_t i = 0; i < messages->n_seq_steps && batch_next(&cursor, &row); i++) {
        seq += messages->seq_steps[i];
        time_ms += messages->time_steps[i];
        struct exported_slot *slot = exported_at(world, export, seq);
        uint32_t earlier = messages->n_earlier_deliveries ? messages->earlier_deliveries[i] : 0;
        CHECK(world, export, is_waiting(slot, group), seq, "is back after the import");
        CHECK(world, export,
              slice_equal(row.body, slot->message->body) &&
                  slice_equal(row.key, slice_of_text(slot->message->key)) &&
                  (world->shape.wrong_clocks || time_ms == slot->time_ms) &&
                  earlier == slot->groups[group].deliveries,
              seq, "was changed by the import");
        check_turn(world, export, group, seq);
        slot->groups[group].taken = true;
        world->counters->imported_messages_taken++;
    }
}

bool export_model_drained(const struct export_model *export, uint32_t group)
{
    VECTOR_EACH (slot, &export->slots)
        if (is_waiting(slot, group))
            return false;
    return true;
}
