#include "proto/mirroring.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

const struct mirror_status_kind mirror_status_kinds[MIRROR_STATUSES] = {
    [MIRROR_FOLLOWING] = {"following", "following", .description = "the copy follows its source"},

    [MIRROR_BEHIND] = {"behind", "far behind",
                       .description = "the copy is over a minute behind its source",
                       .remedy = "see that `shardq mirror` runs and keeps up, or give the copy up "
                                 "with `shardq queue unmirror` at the source",
                       .trouble = true},

    [MIRROR_BROKEN] = {"broken", "broken", .description = "the mirror is broken",
                       .remedy = "delete the copy, and `shardq mirror` starts anew; or give it up "
                                 "with `shardq queue unmirror` at the source",
                       .trouble = true, .ended = true},

    [MIRROR_HANDED_OVER] = {"handed_over", "handed over",
                            .description = "the queue has stopped for good, in favour of its copy",
                            .remedy = "use that site; if it is lost, `shardq queue promote "
                                      "--force` makes this one serve again",
                            .ended = true},

    [MIRROR_FILLING] = {"filling", "not whole yet",
                        .description = "the copy cannot be read or promoted until it has all that "
                                       "its source had when the mirror began"},

    [MIRROR_SWITCHING] = {"switching", "switching",
                          .description = "a planned switch to this site is under way"},

    [MIRROR_SILENT] = {"silent", "silent",
                       .description =
                           "the copy has not heard from its mirror, and may be out of date",
                       .remedy = "see that `shardq mirror` runs and reaches both sites; if the "
                                 "source is lost, use `shardq queue promote --force`",
                       .trouble = true},

    [MIRROR_SOURCE_DELETED] = {"source_deleted", "source deleted",
                               .description = "the source has been deleted, and the copy is kept",
                               .remedy = "delete the copy, or make it a queue with `shardq queue "
                                         "promote --force`",
                               .trouble = true, .ended = true},

    [MIRROR_PROMOTED] = {"promoted", "promoted", .description = "it was a copy, and is a queue now",
                         .ended = true},
};

enum mirror_status mirror_status_at_source(const Wire__MirrorState *state)
{
    if (state->handed_over)
        return MIRROR_HANDED_OVER;
    if (state->broken)
        return MIRROR_BROKEN;
    return state->lag_ms >= FAR_BEHIND_MS ? MIRROR_BEHIND : MIRROR_FOLLOWING;
}

/* A cause comes before its effects. A copy whose source is deleted also falls silent, and one that
 * is silent also falls behind. */
enum mirror_status mirror_status_at_copy(const Wire__Copy *record, const Wire__CopyState *state)
{
    if (record->state >= WIRE__COPY__STATE__PROMOTED)
        return MIRROR_PROMOTED;
    if (record->source_deleted)
        return MIRROR_SOURCE_DELETED;
    if (state->broken)
        return MIRROR_BROKEN;
    if (state->silent_ms)
        return MIRROR_SILENT;
    if (copy_is_switching(record))
        return MIRROR_SWITCHING;
    if (!state->whole)
        return MIRROR_FILLING;
    return state->lag_ms >= FAR_BEHIND_MS ? MIRROR_BEHIND : MIRROR_FOLLOWING;
}

/* ---- Sums */

unsigned mirror_kept_percent(const Wire__MirrorState *state)
{
    double part = (double)state->kept_bytes / (double)MAX(state->keep_bytes, 1);
    return (unsigned)(100 * MIN(part, 1));
}

static void add_mirror(struct mirroring *sum, const Wire__MirrorState *part)
{
    sum->handed_over |= part->handed_over;
    size_t at = 0;
    while (at < sum->mirror_count && sum->mirrors[at].state.copy_id != part->copy_id)
        at++;
    if (at == MOST_SUMMED_MIRRORS)
        return;
    sum->mirror_count = MAX(sum->mirror_count, at + 1);
    struct mirror_sum *mirror = &sum->mirrors[at];
    Wire__MirrorState *all = &mirror->state;
    all->copy_id = part->copy_id;
    all->name = part->name;
    all->lag_messages += part->lag_messages;
    all->lag_ms = MAX(all->lag_ms, part->lag_ms);
    all->kept_bytes += part->kept_bytes;
    all->keep_bytes += part->keep_bytes;
    all->broken = all->broken ? all->broken : part->broken;
    all->handed_over |= part->handed_over;
    mirror->fullest_percent = MAX(mirror->fullest_percent, mirror_kept_percent(part));
}

void mirroring_add(struct mirroring *sum, const Wire__CopyState *copy,
                   Wire__MirrorState *const *mirrors, size_t mirror_count)
{
    for (size_t i = 0; i < mirror_count; i++)
        add_mirror(sum, mirrors[i]);
    Wire__CopyState *all = &sum->copy;
    all->whole = (all->whole || !sum->partitions) && copy && copy->whole;
    sum->partitions++;
    if (!copy)
        return;
    all->broken = all->broken ? all->broken : copy->broken;
    all->abandoned_leases += copy->abandoned_leases;
    all->lag_messages += copy->lag_messages;
    all->lag_ms = MAX(all->lag_ms, copy->lag_ms);
    all->silent_ms = MAX(all->silent_ms, copy->silent_ms);
}

/* ---- Words */

__attribute__((format(printf, 1, 2))) static struct mirror_words words(const char *format, ...)
{
    struct mirror_words said;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(said.text, sizeof(said.text), format, arguments);
    va_end(arguments);
    return said;
}

struct mirror_words mirror_status_describe(enum mirror_status status, Wire__Break broken)
{
    const char *description = mirror_status_kinds[status].description;
    return status == MIRROR_BROKEN ? words("%s, because %s", description, break_cause(broken))
                                   : words("%s", description);
}

struct mirror_words promotion_refusal(const Wire__Queue *queue, const struct mirroring *sum,
                                      enum promotion_kind kind)
{
    static const struct mirror_words none = {""};
    int size = (int)queue->name.len;
    const char *name = (const char *)queue->name.data;
    bool force = kind == PROMOTION_FORCED;
    if (sum->handed_over)
        return force ? none
                     : words("%.*s has been handed over to its copy. If that site is lost, --force "
                             "makes this one serve again",
                             size, name);
    if (!queue->copy)
        return words("%.*s is no mirror's copy; give --server the site that has the copy", size,
                     name);
    if (!queue_is_copy(queue) || kind == PROMOTION_CANCELLED || (force && sum->copy.whole))
        return none;
    if (force)
        return words("the copy %.*s is not whole yet, so there is nothing to promote; let its "
                     "mirror finish, or delete it",
                     size, name);
    if (sum->copy.broken)
        return words("the mirror of %.*s is broken, because %s; delete the copy to start anew, or "
                     "take it as it is with --force",
                     size, name, break_cause(sum->copy.broken));
    if (queue->copy->source_deleted)
        return words("the source of %.*s has been deleted; take the copy as it is with --force",
                     size, name);
    return none;
}
