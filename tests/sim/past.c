#include "tests/sim/past.h"

#include <xxhash.h>

enum {
    FIRST_GROUP_ID = 1
};

struct past *history_find(const struct history *history, uint64_t partition)
{
    VECTOR_EACH (past, &history->pasts)
        if ((*past)->partition == partition)
            return *past;
    return NULL;
}

bool moment_follows(const Journal__Change *change)
{
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__DONE:
    case JOURNAL__CHANGE__KIND__LEASED:
    case JOURNAL__CHANGE__KIND__RELEASED:
    case JOURNAL__CHANGE__KIND__SOUGHT:
    case JOURNAL__CHANGE__KIND__DROPPED:
        return true;
    default:
        return false;
    }
}

/* A delivery that has left memory for a page is as it was before. */
static struct past_group group_after(const struct past_group *before, const struct group *group,
                                     const struct bitmap *touched)
{
    struct past_group after = {.done = bitmap_copy(&group->done),
                               .delivered = bitmap_copy(touched)};
    bitmap_unite(&after.delivered, &before->delivered);
    bitmap_subtract(&after.delivered, &after.done);
    BITMAP_EACH (seq, &after.delivered) {
        const struct delivery *delivery = group_delivery(group, seq);
        if (delivery) {
            struct delivery_record record = delivery_record_of(delivery, 0);
            VECTOR_PUSH(&after.digests,
                        XXH3_64bits_withSeed(record.reason.data, record.reason.size, record.count));
        } else if (bitmap_has(&before->delivered, seq) && group_has(group, SET_PAGED, seq)) {
            VECTOR_PUSH(&after.digests,
                        before->digests.items[bitmap_count_within(&before->delivered, 1, seq) - 1]);
        } else {
            bitmap_remove_one(&after.delivered, seq);
        }
    }
    return after;
}

bool moment_add(struct past *past, const struct partition_state *state,
                const Journal__Change *change, const struct bitmap *seqs)
{
    const struct moment *last = &VECTOR_LAST(&past->moments);
    struct moment moment = {.entry = journal_position(&state->journal),
                            .dropped = bitmap_copy(&state->dropped),
                            .dead_letters = last->dead_letters,
                            .match = last->match};
    VECTOR_EACH (group, &state->groups) {
        size_t index = (*group)->id != FIRST_GROUP_ID;
        bool touched = change && change->group == (*group)->id;
        moment.groups[index] =
            group_after(&last->groups[index], *group, touched ? seqs : &(struct bitmap){0});
    }
    bool differs = !moment_equal(&moment, last, MODEL_GROUPS);
    if (differs)
        VECTOR_PUSH(&past->moments, moment);
    else
        moment_free(&moment);
    past->unchecked |= differs || !change;
    return differs;
}

void moment_free(struct moment *moment)
{
    for (size_t i = 0; i < MODEL_GROUPS; i++) {
        bitmap_free(&moment->groups[i].done);
        bitmap_free(&moment->groups[i].delivered);
        VECTOR_FREE(&moment->groups[i].digests);
    }
    bitmap_free(&moment->dropped);
}

static bool same_seqs(const struct bitmap *a, const struct bitmap *b)
{
    return a->count == b->count && bitmap_includes(a, b);
}

static bool same_group(const struct past_group *a, const struct past_group *b)
{
    return same_seqs(&a->done, &b->done) && same_seqs(&a->delivered, &b->delivered) &&
           (!a->digests.count ||
            memcmp(a->digests.items, b->digests.items, a->digests.count * sizeof(uint64_t)) == 0);
}

bool moment_equal(const struct moment *a, const struct moment *b, uint32_t groups)
{
    for (uint32_t i = 0; i < groups; i++)
        if (!same_group(&a->groups[i], &b->groups[i]))
            return false;
    return same_seqs(&a->dropped, &b->dropped);
}
