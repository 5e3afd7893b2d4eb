#include "journal/pages/table.h"

#include "journal/pages/summaries.h"
enum {
    NUMBERS_PER_FILE = 7,
    FILES_PER_CHANGE = 4096,
};

struct table *table_find(const struct pages *pages, struct table_name name)
{
    VECTOR_EACH (table, &pages->tables)
        if ((*table)->name.kind == name.kind && (*table)->name.group == name.group &&
            (*table)->name.export == name.export)
            return *table;
    return NULL;
}

uint64_t table_rows(const struct table *table)
{
    uint64_t rows = 0;
    VECTOR_EACH (run, &table->runs)
        rows += run->rows;
    return rows;
}

uint64_t table_last_spill(const struct table *table)
{
    return table && table->runs.count ? VECTOR_LAST(&table->runs).last_spill : 0;
}

/* ---- Forgetting */

/* Forgets the first `count` files of a run, and the run if those are all. */
static void forget_files(struct pages *pages, struct table *table, size_t index, size_t count)
{
    struct run *run = &table->runs.items[index];
    for (size_t i = 0; i < count; i++) {
        summary_forget(pages, table, &run->files.items[i]);
        if (table->damaged_page - run->files.items[i].first_page <= run->files.items[i].pages)
            table->damaged_page = 0;
        run->rows -= run->files.items[i].rows;
        pages->freed += run->files.items[i].pages;
    }
    VECTOR_REMOVE(&run->files, 0, count);
    if (run->files.count)
        return;
    VECTOR_FREE(&run->files);
    VECTOR_REMOVE(&table->runs, index, 1);
}

static void forget_table(struct pages *pages, struct table *table)
{
    while (table->runs.count)
        forget_files(pages, table, 0, table->runs.items[0].files.count);
    size_t index = 0;
    while (pages->tables.items[index] != table)
        index++;
    VECTOR_REMOVE(&pages->tables, index, 1);
    VECTOR_FREE(&table->runs);
    free(table);
}

void tables_forget(struct pages *pages, struct table_name name)
{
    struct table *table = table_find(pages, name);
    if (table)
        forget_table(pages, table);
}

void tables_free(struct pages *pages)
{
    while (pages->tables.count)
        forget_table(pages, pages->tables.items[0]);
    VECTOR_FREE(&pages->tables);
    bitmap_free(&pages->wanted);
    bitmap_free(&pages->ahead);
}

/* ---- Applying changes */

static struct run *replace_runs(struct pages *pages, struct table *table, const Journal__Run *added)
{
    size_t index = 0;
    while (index < table->runs.count && table->runs.items[index].last_spill < added->first_spill)
        index++;
    while (index < table->runs.count && table->runs.items[index].first_spill <= added->last_spill)
        forget_files(pages, table, index, table->runs.items[index].files.count);
    VECTOR_INSERT(&table->runs, index,
                  (struct run){.first_spill = greater(added->first_spill, 1),
                               .last_spill = added->last_spill,
                               .serial = ++pages->serials});
    return &table->runs.items[index];
}

static void apply_run(struct pages *pages, struct table *table, const Journal__Change *change)
{
    const Journal__Run *added = change->run;
    struct run *run = NULL;
    VECTOR_EACH (each, &table->runs)
        if (change->kind == JOURNAL__CHANGE__KIND__RUN_EXTENDED &&
            each->last_spill == added->last_spill)
            run = each;
    if (!run)
        run = replace_runs(pages, table, added);
    for (size_t i = 0; i + NUMBERS_PER_FILE <= added->n_files; i += NUMBERS_PER_FILE) {
        const uint64_t *numbers = added->files + i;
        VECTOR_PUSH(&run->files, (struct page_file){.first_page = numbers[0],
                                                    .pages = (uint32_t)numbers[1],
                                                    .rows = (uint32_t)numbers[2],
                                                    .first = {numbers[3], numbers[4]},
                                                    .last = {numbers[5], numbers[6]}});
        run->rows += VECTOR_LAST(&run->files).rows;
    }
    /* A merge that has found nothing alive leaves a run without files. */
    forget_files(pages, table, (size_t)(run - table->runs.items), 0);
}

static void apply_cut(struct pages *pages, struct table *table, uint64_t key)
{
    table->cut = key;
    for (size_t index = table->runs.count; index-- > 0;) {
        const struct page_files *files = &table->runs.items[index].files;
        size_t count = 0;
        while (count < files->count && files->items[count].last.key <= key)
            count++;
        forget_files(pages, table, index, count);
    }
}

void tables_apply(struct pages *pages, const Journal__Change *change)
{
    struct table_name name = {change->table, change->group, change->number};
    struct table *table = table_find(pages, name);
    if (!table) {
        table = NEW(struct table);
        *table = (struct table){.name = name, .serial = ++pages->serials, .rows_per_live = 1};
        VECTOR_PUSH(&pages->tables, table);
    }
    if (change->kind == JOURNAL__CHANGE__KIND__TABLE_CUT)
        apply_cut(pages, table, change->seq);
    else if (change->run)
        apply_run(pages, table, change);
    if (!table->runs.count || change->kind == JOURNAL__CHANGE__KIND__TABLE_DROPPED)
        forget_table(pages, table);
}

/* ---- Writing changes */

#define TABLE_CHANGE(kind_name, name, ...)                                                  \
    CHANGE(kind_name, .table = (name).kind, .group = (name).group, .number = (name).export, \
           __VA_ARGS__)

static void record(struct pages *pages, const Journal__Change *change)
{
    journal_write(pages->journal, change);
    tables_apply(pages, change);
}

/* With `applier` NULL it only writes. */
static void write_run(struct journal *journal, struct pages *applier, struct table_name name,
                      const struct run *run, bool extends)
{
    for (size_t at = 0; !at || at < run->files.count; at += FILES_PER_CHANGE) {
        size_t count = lesser(run->files.count - at, FILES_PER_CHANGE);
        Journal__Run listed = JOURNAL__RUN__INIT;
        listed.first_spill = run->first_spill;
        listed.last_spill = run->last_spill;
        listed.n_files = count * NUMBERS_PER_FILE;
        listed.files = memory_resize(NULL, listed.n_files * sizeof(uint64_t));
        for (size_t i = 0; i < count; i++) {
            const struct page_file *file = &run->files.items[at + i];
            const uint64_t numbers[NUMBERS_PER_FILE] = {
                file->first_page,   file->pages,    file->rows,       file->first.key,
                file->first.number, file->last.key, file->last.number};
            memcpy(listed.files + i * NUMBERS_PER_FILE, numbers, sizeof(numbers));
        }
        Journal__Change change = TABLE_CHANGE(RUN_ADDED, name, .run = &listed);
        if (at || extends)
            change.kind = JOURNAL__CHANGE__KIND__RUN_EXTENDED;
        journal_write(journal, &change);
        if (applier)
            tables_apply(applier, &change);
        free(listed.files);
    }
}

void table_add_run(struct pages *pages, struct table_name name, struct run run, bool extends)
{
    write_run(pages->journal, pages, name, &run, extends);
    VECTOR_FREE(&run.files);
}

void table_cut(struct pages *pages, struct table_name name, uint64_t key)
{
    record(pages, &(Journal__Change)TABLE_CHANGE(TABLE_CUT, name, .seq = key));
}

void table_drop(struct pages *pages, struct table_name name)
{
    if (table_find(pages, name))
        record(pages, &(Journal__Change)TABLE_CHANGE(TABLE_DROPPED, name, .seq = 0));
}

void table_copy(struct pages *pages, struct table_name from, struct table_name to)
{
    const struct table *table = table_find(pages, from);
    for (size_t i = 0; table && i < table->runs.count; i++)
        write_run(pages->journal, pages, to, &table->runs.items[i], false);
}

void tables_write_snapshot(const struct pages *pages)
{
    VECTOR_EACH (each, &pages->tables) {
        const struct table *table = *each;
        VECTOR_EACH (run, &table->runs)
            write_run(pages->journal, NULL, table->name, run, false);
        if (table->cut)
            journal_write(pages->journal, &(Journal__Change)TABLE_CHANGE(TABLE_CUT, table->name,
                                                                         .seq = table->cut));
    }
}

void files_list_entries(const struct page_files *files, Journal__Change__Table kind,
                        struct bitmap *entries)
{
    VECTOR_EACH (file, files)
        bitmap_add(entries, file->first_page,
                   file->first_page + file->pages + table_has_filters(kind));
}

void tables_list_entries(const struct pages *pages, struct bitmap *entries)
{
    VECTOR_EACH (table, &pages->tables)
        VECTOR_EACH (run, &(*table)->runs)
            files_list_entries(&run->files, (*table)->name.kind, entries);
}
