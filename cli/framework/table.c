#include "cli/framework/table.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_COLUMNS = 24,
    GAP = 2,
};

void table_row(struct table *table, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    struct buffer row = {0};
    append_printable(&row, slice_of_text(memory_must(size < 0 ? NULL : text)), true);
    buffer_append(&row, "", 1);
    VECTOR_PUSH(&table->rows, (char *)row.data);
    free(text);
}

static int count_characters(const char *text, const char *end)
{
    int count = 0;
    for (; text < end; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_print(struct table *table)
{
    int widths[MOST_COLUMNS] = {0};
    VECTOR_EACH (row, &table->rows) {
        const char *cell = *row;
        for (int i = 0; i < MOST_COLUMNS && strchr(cell, '\t'); i++) {
            const char *end = strchr(cell, '\t');
            widths[i] = MAX(widths[i], count_characters(cell, end));
            cell = end + 1;
        }
    }
    VECTOR_EACH (row, &table->rows) {
        const char *cell = *row;
        for (int i = 0; i < MOST_COLUMNS && strchr(cell, '\t'); i++) {
            const char *end = strchr(cell, '\t');
            int padding = widths[i] - count_characters(cell, end) + GAP;
            printf("%.*s%*s", (int)(end - cell), cell, end[1] ? padding : 0, "");
            cell = end + 1;
        }
        puts(cell);
        free(*row);
    }
    VECTOR_FREE(&table->rows);
}
