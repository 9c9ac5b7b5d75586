/* sql_print.h: the formats in which `tarn sql` prints rows. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

struct sql_printer {
    const json_t *columns; /* [{"name": ..., "type": ...}] */
    size_t column_count;   /* at least 1 */
    bool verbatim;         /* CSV leaves alone text that a spreadsheet would run as a formula */
    struct buffer out;     /* formats append here, and the owner writes it out */
    struct buffer text;    /* for sql_cell_text */
    void *state;           /* the format's, from `begin` to `end` */
    /* For `end`: */
    bool is_whole;
    const char *plan; /* or NULL */
};

struct sql_format {
    void (*begin)(struct sql_printer *printer);
    /* The JSON text of each column's value. */
    void (*row)(struct sql_printer *printer, const struct bytes *cells);
    void (*end)(struct sql_printer *printer);
};

extern const struct sql_format sql_format_table;
extern const struct sql_format sql_format_csv;
extern const struct sql_format sql_format_json;

/* A string without its quotes and escapes, and any other value as it is; `data` is NULL for null.
 * Valid until the next call. */
struct bytes sql_cell_text(struct sql_printer *printer, struct bytes cell);
/* A column's "name" or "type". */
const char *sql_column_text(const struct sql_printer *printer, size_t column, const char *member);
/* Appends the plan, safe for a terminal. */
void sql_print_plan(const char *plan, struct buffer *out);
