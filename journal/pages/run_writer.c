#include "journal/pages/run_writer.h"

#include "base/invariant.h"
#include "journal/pages/summaries.h"

struct run_writer run_writer_begin(struct pages *pages, struct table_name name)
{
    return (struct run_writer){.pages = pages, .name = name};
}

static void end_page(struct run_writer *writer)
{
    if (page_builder_size(&writer->page))
        VECTOR_PUSH(&writer->entries, page_builder_finish(&writer->page));
}

static void forget_file(struct run_writer *writer)
{
    VECTOR_EACH (entry, &writer->entries)
        buffer_free(entry);
    writer->entries.count = writer->keys.count = 0;
    writer->file = (struct page_file){0};
}

static void end_file(struct run_writer *writer)
{
    end_page(writer);
    if (!writer->file.rows)
        return;
    writer->file.pages = (uint32_t)writer->entries.count;
    VECTOR_PUSH(&writer->entries, page_builder_finish(&writer->fences));
    if (table_has_filters(writer->name.kind))
        VECTOR_PUSH(&writer->entries, filter_encode(writer->keys.items, writer->keys.count));
    writer->file.first_page =
        journal_write_pages(writer->pages->journal, writer->entries.items, writer->entries.count);
    VECTOR_PUSH(&writer->files, writer->file);
    for (size_t i = writer->file.pages; writer->keeps_summaries && i < writer->entries.count; i++) {
        VECTOR_PUSH(&writer->summaries, writer->entries.items[i]);
        writer->entries.items[i] = (struct buffer){0};
    }
    forget_file(writer);
}

void run_writer_add(struct run_writer *writer, const struct row *row)
{
    struct page_file *file = &writer->file;
    if (file->rows && !place_before(file->last, row->place)) {
        INVARIANT(!place_before(row->place, file->last));
        return;
    }
    if (page_builder_size(&writer->page) >= pages_page_bytes(writer->pages))
        end_page(writer);
    if (writer->entries.count == pages_per_file(writer->pages))
        end_file(writer);
    if (!page_builder_size(&writer->page))
        page_builder_add(&writer->fences, &(struct row){.place = row->place});
    if (table_has_filters(writer->name.kind) && (!file->rows || file->last.key != row->place.key))
        VECTOR_PUSH(&writer->keys, row->place.key);
    if (!file->rows++)
        file->first = row->place;
    file->last = row->place;
    page_builder_add(&writer->page, row);
}

void run_writer_abandon(struct run_writer *writer)
{
    forget_file(writer);
    VECTOR_FREE(&writer->entries);
    VECTOR_FREE(&writer->keys);
    VECTOR_FREE(&writer->files);
    page_builder_free(&writer->page);
    page_builder_free(&writer->fences);
}

struct page_files run_writer_end(struct run_writer *writer)
{
    end_file(writer);
    struct page_files files = writer->files;
    writer->files = (struct page_files){0};
    run_writer_abandon(writer);
    return files;
}

/* Rows that all come after those of the newest run can join it, and then need no merge. Small ones
 * are merged all the same, to make fewer files of them. */
static bool may_extend(const struct pages *pages, const struct table *table,
                       const struct page_files *files)
{
    if (!table || table_has_filters(table->name.kind))
        return false;
    const struct run *newest = &VECTOR_LAST(&table->runs);
    return !newest->merging &&
           place_before(VECTOR_LAST(&newest->files).last, files->items[0].first) &&
           (table->name.kind == TABLE(DEDUP_LOG) ||
            2 * (size_t)files->items[0].pages >= pages_per_file(pages));
}

void run_writer_spill(struct run_writer *writer)
{
    struct page_files files = run_writer_end(writer);
    if (!files.count)
        return;
    const struct table *table = table_find(writer->pages, writer->name);
    bool extends = may_extend(writer->pages, table, &files);
    uint64_t spill = extends ? table_last_spill(table) : files.items[0].first_page;
    uint64_t rows = 0;
    VECTOR_EACH (file, &files)
        rows += file->rows;
    table_add_run(writer->pages, writer->name,
                  (struct run){.first_spill = spill, .last_spill = spill, .files = files}, extends);
    struct table *grown = table_find(writer->pages, writer->name);
    if (grown)
        grown->demand += rows;
}

/* The new run cannot be read until it is committed. Without its filters, every search would have to
 * wait for that. */
static void keep_summaries(struct run_writer *writer, uint64_t serial_before)
{
    struct table *table = table_find(writer->pages, writer->name);
    struct run *run = table ? &VECTOR_LAST(&table->runs) : NULL;
    /* After a salvage, the last run may be one that lies beyond the journal's end. */
    bool is_new = run && run->serial > serial_before;
    for (size_t i = 0; is_new && i < writer->summaries.count; i += 2) {
        struct page_file *file = &run->files.items[i / 2];
        if (!summary_is_wanted(writer->pages, table, file))
            continue;
        const struct buffer *summary = &writer->summaries.items[i];
        summary_keep_fences(writer->pages, table, file, buffer_slice(&summary[0]));
        summary_keep_filter(writer->pages, table, file, buffer_slice(&summary[1]));
    }
    VECTOR_EACH (summary, &writer->summaries)
        buffer_free(summary);
    VECTOR_FREE(&writer->summaries);
}

void table_spill(struct pages *pages, struct table_name name, struct places *places)
{
    places_sort(places);
    struct run_writer writer = run_writer_begin(pages, name);
    writer.keeps_summaries = table_has_filters(name.kind);
    VECTOR_EACH (place, places)
        run_writer_add(&writer, &(struct row){.place = *place});
    uint64_t serial_before = pages->serials;
    run_writer_spill(&writer);
    keep_summaries(&writer, serial_before);
    VECTOR_FREE(places);
}
