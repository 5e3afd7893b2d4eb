#include "tests/sim/copy_model.h"

#include "tests/sim/era.h"

#define CHECK(world, state, condition, text, ...)                                             \
    REQUIRE(world, condition, "%.*s/%lu " text, (int)(state)->queue->name.len,                \
            (const char *)(state)->queue->name.data, (state)->partition - (state)->queue->id, \
            __VA_ARGS__)

/* With wrong clocks, a source corrects the times of messages that it has stored. */
void copy_model_appended(struct world *world, const struct past *copy,
                         const struct partition_state *state, uint64_t seq)
{
    const struct past *source = history_find(world->history, copy->source);
    CHECK(world, state, seq <= source->commit, "has seq %lu, which its source has not committed",
          seq);
    const struct past_message *own = &copy->messages.items[seq - 1];
    const struct past_message *original = &source->messages.items[seq - 1];
    CHECK(world, state, own->digest == original->digest,
          "has another message than its source at seq %lu", seq);
    CHECK(world, state, own->id.birth == original->id.birth && own->id.seq == original->id.seq,
          "has another id than its source at seq %lu", seq);
    CHECK(world, state, own->time_ms == original->time_ms || world->shape.wrong_clocks,
          "has another time than its source at seq %lu", seq);
    CHECK(world, state, !own->ends_batch || original->ends_batch || !state->copy.record.has_cut,
          "may end at seq %lu, in the middle of a batch", seq);
    world->counters->messages_mirrored++;
}

/* The deletion of a group reaches a copy in its record, and so at no moment of the journal's. */
static uint32_t lasting_groups(const struct world *world, const struct past *source)
{
    VECTOR_EACH (queue, &world->model->queues)
        if (source->partition - (*queue)->id < (*queue)->settings.partitions &&
            eras_group_deleting(*queue, 1))
            return 1;
    return MODEL_GROUPS;
}

/* The first of the source's committed moments, from `first` on, that is like this one. SIZE_MAX if
 * there is none. */
static size_t find_moment(const struct world *world, const struct past *source,
                          const struct moment *moment, size_t first)
{
    uint32_t groups = lasting_groups(world, source);
    for (size_t i = first;
         i < source->moments.count && source->moments.items[i].entry <= source->journal_commit; i++)
        if (moment_equal(moment, &source->moments.items[i], groups))
            return i;
    return SIZE_MAX;
}

/* A copy that the operator has deleted counts too, since the mirror is not to blame for that. */
static uint64_t copied_through(const struct world *world, uint64_t source)
{
    uint64_t through = 0;
    VECTOR_EACH (past, &world->history->pasts)
        if ((*past)->source == source)
            through = greater(through, (*past)->commit);
    return through;
}

static void check_progress(struct world *world, struct past *copy,
                           const struct partition_state *state)
{
    const struct past *source = history_find(world->history, copy->source);
    struct moment *moment = &VECTOR_LAST(&copy->moments);
    size_t match = find_moment(world, source, moment, moment->match);
    CHECK(world, state, match != SIZE_MAX, "%s",
          find_moment(world, source, moment, 0) == SIZE_MAX
              ? "has progress that its source never committed"
              : "has gone back to earlier progress");
    moment->match = match;
    for (size_t i = 0; i < MODEL_GROUPS; i++)
        CHECK(world, state,
              greater(bitmap_last(&moment->groups[i].done),
                      bitmap_last(&moment->groups[i].delivered)) <= state->commit,
              "has progress beyond its last message, seq %lu", state->commit);
    struct arrival letters = source->moments.items[match].dead_letters;
    CHECK(world, state, !letters.seq || letters.seq <= copied_through(world, letters.partition),
          "has given up a dead letter, and the copy of its queue lacks it as seq %lu", letters.seq);
    world->counters->copy_states_checked++;
    world->counters->copy_states_behind += match + 1 < source->moments.count;
}

static void check_break(struct world *world, const struct partition_state *state)
{
    Wire__Break cause = state->copy.record.broken;
    bool out_of_keep = cause == WIRE__BREAK__BREAK_KEEP_BYTES && world->shape.small_keep_bytes;
    bool out_of_disk =
        cause == WIRE__BREAK__BREAK_DISK_FULL && world->shape.fault_weights[FAULT_FULL_DISK];
    CHECK(world, state, out_of_keep || out_of_disk, "is broken for no cause, and says that %s",
          break_cause(cause));
    world->counters->mirrors_out_of_keep += out_of_keep;
    world->counters->mirrors_out_of_disk += out_of_disk;
}

void copy_model_stepped(struct world *world, struct past *copy, const struct partition_state *state)
{
    if (state->copy.record.broken && !copy->broken)
        check_break(world, state);
    copy->broken |= state->copy.record.broken != 0;
    CHECK(world, state, state->imported.whole || !copy->whole_entry, "%s", "is whole no more");
    if (!state->imported.whole)
        return;
    if (copy->unchecked || !copy->whole_entry)
        check_progress(world, copy, state);
    copy->unchecked = false;
    if (!copy->whole_entry)
        copy->whole_entry = log_tail(state->journal.log);
}

bool copy_model_level(const struct world *world, uint64_t partition)
{
    const struct past *copy = history_find(world->history, partition);
    const struct past *source = history_find(world->history, copy->source);
    const struct moment *last = &VECTOR_LAST(&copy->moments);
    return copy->whole_entry && greater(copy->whole_entry, last->entry) <= copy->journal_commit &&
           copy->commit == source->commit &&
           moment_equal(last, &VECTOR_LAST(&source->moments), lasting_groups(world, source));
}
