/* csv_rows.h: the rows of a CSV text, and how to find its dialect. */
#pragma once

#include <csv.h>

#include "cli/load/source.h"

enum { ROW_CELLS_MAX = 100000 };

struct dialect {
    uint8_t separator; /* or CHARACTER_NONE, as for the quote */
    uint8_t quote;
    int64_t first_line; /* of the header, or else of the first row */
    bool has_header;
};

/* Finds what the options leave open from the file's first rows, and notes what it leaves out. */
bool dialect_detect(const struct source *source, struct plan *plan, struct dialect *out,
                    struct error *err);

struct rows {
    struct reader reader;
    struct dialect dialect;
    struct csv_parser parser;
    struct buffer unquoted; /* the cells of a row with quotes, end to end */
    struct buffer slots;    /* the memory of `cells` */
    bool is_complete;

    /* The current row. Its cells last until the next one; empty ones at its end are left out. */
    struct bytes *cells;
    size_t cell_count;
    bool is_divided; /* it has a separator, if only between empty cells */
    int64_t line;    /* where it starts; 0 after the last */
};

/* Starts at the dialect's first line. Close it after a failure too. */
bool rows_open(struct rows *rows, const struct source *source, struct dialect dialect,
               struct error *err);
/* Moves to the next row that is not empty. */
bool rows_next(struct rows *rows, struct error *err);
void rows_close(struct rows *rows);
