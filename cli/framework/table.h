/* Aligned columns on standard output. A row is formatted as one text with tabs between its cells,
 * and every cell is made safe for a terminal. */
#pragma once

#include "base/vector.h"

/* All zero is an empty table. */
struct table {
    VECTOR(char *) rows;
};

__attribute__((format(printf, 2, 3))) void table_row(struct table *table, const char *format, ...);
/* Prints the table and empties it. */
void table_print(struct table *table);
