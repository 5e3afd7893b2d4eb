#include "consumer/lines.h"

#include "journal/changes.h"
#include "journal/pages/run_writer.h"

enum {
    LARGEST_CHUNK = 2048,
    /* All lines together may load about half of the group's allowance. */
    KEY_ROW_BYTES = 2 * 24,
    TENANT_ROW_BYTES = 2 * 320,
    CHUNKS_READ_AT_ONCE = 6, /* their rows take about as much again */
    YIELDING_LOAD_DIVISOR = 4,
};

struct line *lines_open_key(const struct partition_state *self, const struct group *group)
{
    if (!group_listed(group) || !state_table(self, group, TABLE(KEY_LINES)))
        return NULL;
    return line_create(true, state_table(self, group, TABLE(LEASES)));
}

struct tenant *lines_add_tenant(const struct partition_state *self, struct group *group,
                                uint64_t hash)
{
    struct tenant *tenant = tenants_add(&group->keys.tenants, hash);
    bool has_rows = state_table(self, group, TABLE(TENANT_LINES));
    bool has_leases = group->layout.tenant_leases && state_table(self, group, TABLE(LEASES));
    if (has_rows || has_leases) {
        tenant->line = line_create(has_rows, has_leases);
        tenant->line->wants_rows = has_rows;
        tenant->line->wants_leases = has_leases;
        tenants_place(&group->keys.tenants, tenant, TENANT_LOADING, 0);
    }
    return tenant;
}

void lines_extend_key(struct group *group, struct key_queue *key)
{
    key->line->wants_rows = true;
    keys_place(&group->keys, key, KEY_LOADING, 0);
}

void lines_mark_again(struct group *group, struct tenant *tenant)
{
    tenant->line->wants_rows = true;
    tenants_place(&group->keys.tenants, tenant, TENANT_LOADING, 0);
}

void lines_extend_tenant(struct group *group, struct tenant *tenant)
{
    lines_mark_again(group, tenant);
    tenant->line->count = 1;
}

void lines_summon(struct partition_state *self, struct group *group, const struct bitmap *seqs)
{
    struct bitmap unloaded = group_unloaded(group, seqs);
    bitmap_subtract(&unloaded, &group->done);
    if (unloaded.count) {
        change_remove_from_set(self, group, SET_PARKED, &unloaded);
        bitmap_unite(&group->spilled->urgent, &unloaded);
    }
    bitmap_free(&unloaded);
}

/* ---- Finding the first rows of a tenant's line, or the first leases */

struct finder {
    const struct group *group;
    Journal__Change__Table kind;
    struct bitmap *found;
    uint64_t most;
};

static enum visit note_row(void *context, const struct row *row)
{
    const struct finder *finder = context;
    struct bitmap *found = finder->found;
    uint64_t seq = row->place.number;
    if (found->count == finder->most && seq > bitmap_last(found))
        return VISIT_NEXT_RUN;
    if (seq > group_listed(finder->group) ||
        !group_has(finder->group, finder->kind == TABLE(LEASES) ? SET_LEASED : SET_BACKLOG, seq))
        return VISIT_SKIPPED;
    if (!group_has_indexed(finder->group, seq))
        bitmap_add_one(found, seq);
    if (found->count > finder->most)
        bitmap_remove_one(found, bitmap_last(found));
    return VISIT_ON;
}

/* Finds the lowest rows from `first` on whose messages are not in memory. False while it waits. */
static bool find(struct partition_state *self, struct line *line, uint64_t hash, uint64_t first,
                 struct finder finder)
{
    if (!line->search.from.number)
        line->search = search_for_key(hash, greater(first, group_pointer(finder.group) + 1));
    struct table *table = state_table(self, finder.group, finder.kind);
    if (table_search(&self->pages, table, &line->search, note_row, &finder) != READ_DONE)
        return false;
    line->search = (struct search){0};
    return true;
}

/* ---- Reading a key's line */

struct key_reader {
    const struct group *group;
    struct line *line;
    size_t most_rows;
};

/* Each spill lists later messages by key than the one before, so the rows come in order, but for
 * those that a merge makes the search visit again. */
static enum visit note_key_row(void *context, const struct row *row)
{
    const struct key_reader *reader = context;
    struct line *line = reader->line;
    uint64_t seq = row->place.number;
    if (seq <= line->last_row)
        return VISIT_ON;
    if (line->rows.count >= reader->most_rows)
        return VISIT_END;
    if (seq > group_listed(reader->group) || bitmap_has(&reader->group->done, seq))
        return VISIT_SKIPPED;
    if (!group_has_indexed(reader->group, seq))
        VECTOR_PUSH(&line->rows, seq);
    line->last_row = seq;
    return VISIT_ON;
}

/* The loads of all lines may fall into one step, so they are smaller while the partition yields. */
static size_t load_divisor(const struct partition_state *self)
{
    return self->yielding ? YIELDING_LOAD_DIVISOR : 1;
}

/* It reads ahead only in a line that has been moving, and while the node has memory to spare. */
static size_t rows_to_read(const struct partition_state *self, const struct line *line)
{
    size_t page_rows = pages_page_bytes(&self->pages) / ROW_PLACE_BYTES;
    bool ahead = line->count > 1 && state_index_allowance(self) == self->spill_bytes;
    size_t chunks = CHUNKS_READ_AT_ONCE * load_divisor(self);
    return greater(line->count + 1, ahead ? lesser(chunks * line->count, 2 * page_rows) : 0);
}

/* Drops those of the first `count` rows whose messages are done or in memory by now, and gives how
 * many are left of them. */
static size_t refresh_rows(const struct group *group, struct line *line, size_t count)
{
    size_t kept = 0;
    size_t at = 0;
    for (; at < line->rows.count && kept < count; at++) {
        uint64_t seq = line->rows.items[at];
        if (!bitmap_has(&group->done, seq) && !group_has_indexed(group, seq))
            line->rows.items[kept++] = seq;
    }
    VECTOR_REMOVE(&line->rows, kept, at - kept);
    return kept;
}

/* Has the line's next `count` rows at hand and one more, if there are so many. False while it
 * waits. */
static bool read_key_rows(struct partition_state *self, struct group *group, struct line *line,
                          uint64_t hash)
{
    struct table *table = state_table(self, group, TABLE(KEY_LINES));
    while (line->search.from.number ||
           (refresh_rows(group, line, line->count + 1) <= line->count && !line->ended)) {
        if (!line->search.from.number)
            line->search = search_for_key(
                hash, greater(greater(line->next, line->last_row + 1), group_pointer(group) + 1));
        struct key_reader reader = {group, line, rows_to_read(self, line)};
        if (table_search(&self->pages, table, &line->search, note_key_row, &reader) != READ_DONE)
            return false;
        line->ended = line->search.after_spill != UINT64_MAX;
        line->search = (struct search){0};
    }
    return true;
}

/* ---- Loading */

/* What all the loads of one call have found. */
struct loads {
    struct partition_state *state;
    struct group *group;
    bool sparingly;
    struct bitmap summoned, bookmarks;
};

/* Each load fetches twice as many as the one before, so a long line costs few searches, and a
 * blocked one little memory. */
static uint32_t next_chunk(const struct loads *loads, const struct line *line,
                           size_t all_rows_bytes)
{
    INVARIANT(all_rows_bytes > 0);
    size_t room_bytes = state_index_allowance(loads->state) / load_divisor(loads->state);
    size_t most = loads->sparingly ? 1 : room_bytes / all_rows_bytes;
    return (uint32_t)greater(lesser(lesser(2 * (size_t)line->chunk, most), LARGEST_CHUNK), 1);
}

static void end_load(struct line *line, uint64_t next)
{
    line->next = next;
    line->chunk = line->count ? line->count : line->chunk;
    line->count = 0;
    line->wants_rows = false;
}

/* Both summon the line's next `count` messages, and find the one after them. */
static bool load_key_rows(struct loads *loads, struct line *line, uint64_t hash)
{
    bool read = read_key_rows(loads->state, loads->group, line, hash);
    if (read) {
        size_t count = lesser(line->count, line->rows.count);
        for (size_t i = 0; i < count; i++)
            bitmap_add_one(&loads->summoned, line->rows.items[i]);
        VECTOR_REMOVE(&line->rows, 0, count);
        end_load(line, line->rows.count ? line->rows.items[0] : 0);
        if (line->rows.count <= 1) {
            VECTOR_FREE(&line->rows);
            line->last_row = 0;
            line->ended = false;
        }
    }
    keys_charge_rows(&loads->group->keys, line);
    return read;
}

static bool load_tenant_rows(struct loads *loads, struct line *line, uint64_t hash)
{
    if (!find(loads->state, line, hash, line->next,
              (struct finder){loads->group, TABLE(TENANT_LINES), &line->found, line->count + 1}))
        return false;
    end_load(line, line->found.count > line->count ? bitmap_last(&line->found) : 0);
    bitmap_remove_one(&line->found, line->next);
    bitmap_unite(&loads->summoned, &line->found);
    bitmap_free(&line->found);
    return true;
}

/* One lease is enough to show that the key is held up. */
static bool load_key(struct loads *loads, struct key_queue *key)
{
    struct line *line = key->line;
    if (!line->wants_leases && !line->wants_rows)
        return true;
    uint64_t hash = state_hash(loads->state, NAME_OF_KEY, key_name(key));
    if (line->wants_leases) {
        if (!find(loads->state, line, hash, line->next_lease,
                  (struct finder){loads->group, TABLE(LEASES), &line->found, 1}))
            return false;
        line->next_lease = line->found.count ? bitmap_last(&line->found) + 1 : 0;
        line->wants_leases = false;
        bitmap_unite(&loads->summoned, &line->found);
        bitmap_free(&line->found);
    }
    if (line->wants_rows && !line->search.from.number)
        line->count =
            next_chunk(loads, line, (size_t)HASH_COUNT(loads->group->keys.by_name) * KEY_ROW_BYTES);
    return !line->wants_rows || load_key_rows(loads, line, hash);
}

static void move_bookmark(struct loads *loads, struct tenant *tenant)
{
    struct spilled *spilled = loads->group->spilled;
    if (tenant->bookmark)
        bitmap_add_one(&spilled->used_bookmarks, tenant->bookmark);
    tenant->bookmark = tenant->line->next;
    if (!tenant->bookmark)
        return;
    bitmap_remove_one(&spilled->used_bookmarks, tenant->bookmark);
    bitmap_add_one(&loads->bookmarks, tenant->bookmark);
}

static bool load_tenant(struct loads *loads, struct tenant *tenant)
{
    struct line *line = tenant->line;
    const struct group *group = loads->group;
    if (line->wants_leases &&
        !find(loads->state, line, tenant->hash, 1,
              (struct finder){group, TABLE(LEASES), &tenant->held, UINT64_MAX}))
        return false;
    line->wants_leases = false;
    if (!line->wants_rows)
        return true;
    if (line->count && !line->search.from.number)
        line->count = next_chunk(
            loads, line, (size_t)HASH_COUNT(group->keys.tenants.by_hash) * TENANT_ROW_BYTES);
    /* A message that was found in an earlier step may be done by now, and no bookmark. */
    while (line->wants_rows) {
        if (!load_tenant_rows(loads, line, tenant->hash))
            return false;
        line->wants_rows = line->next && bitmap_has(&group->done, line->next);
    }
    move_bookmark(loads, tenant);
    return true;
}

bool lines_load(struct partition_state *self, struct group *group, bool sparingly)
{
    struct loads loads = {.state = self, .group = group, .sparingly = sparingly};
    bool over = true;
    VECTOR_EACH (entry, &group->keys.heaps[KEY_LOADING])
        over &= load_key(&loads, OWNER_OF(entry->node, struct key_queue, node));
    VECTOR_EACH (entry, &group->keys.tenants.heaps[TENANT_LOADING])
        over &= load_tenant(&loads, OWNER_OF(entry->node, struct tenant, node));
    lines_summon(self, group, &loads.summoned);
    change_add_to_set(self, group, SET_BOOKMARKS, &loads.bookmarks);
    bitmap_free(&loads.summoned);
    bitmap_free(&loads.bookmarks);
    return over;
}

/* ---- Concluding */

/* The last of the key's messages that comes before the rest of its line. After a takeover it leads
 * to that rest, whether it is done by then or not. */
static void choose_anchor(const struct group *group, const struct key_queue *key,
                          struct bitmap *anchors)
{
    uint64_t anchor = 0;
    for (uint32_t at = key->head; at < key->end && key->messages[at].seq < key->line->next; at++)
        if (!bitmap_has(&group->done, key->messages[at].seq))
            anchor = key->messages[at].seq;
    if (anchor)
        bitmap_add_one(anchors, anchor);
}

/* Every line that an old anchor or bookmark stood for has a new one by now, or has ended. */
static void give_up_used(struct partition_state *self, struct group *group)
{
    struct spilled *spilled = group->spilled;
    change_remove_from_set(self, group, SET_ANCHORS, &spilled->used_anchors);
    change_remove_from_set(self, group, SET_BOOKMARKS, &spilled->used_bookmarks);
    /* They may now be trimmed, so one is still to be read only if it is in the other set. */
    bitmap_subtract(&spilled->used_bookmarks, &group->sets[SET_ANCHORS]);
    bitmap_subtract(&spilled->ghosts, &spilled->used_bookmarks);
    bitmap_subtract(&spilled->resting, &spilled->used_bookmarks);
    bitmap_free(&spilled->used_anchors);
    bitmap_free(&spilled->used_bookmarks);
}

bool lines_conclude(struct partition_state *self, struct group *group)
{
    struct keys *keys = &group->keys;
    if (!keys_first(keys, KEY_LOADING) && !tenants_first(&keys->tenants, TENANT_LOADING)) {
        give_up_used(self, group);
        return false;
    }
    struct bitmap anchors = {0};
    for (struct key_queue *key; (key = keys_first(keys, KEY_LOADING));) {
        choose_anchor(group, key, &anchors);
        keys_place(keys, key, KEY_CHANGED, 0);
    }
    for (struct tenant *tenant; (tenant = tenants_first(&keys->tenants, TENANT_LOADING));)
        tenants_place(&keys->tenants, tenant, TENANT_CHANGED, 0);
    change_add_to_set(self, group, SET_ANCHORS, &anchors);
    bitmap_free(&anchors);
    return true;
}
