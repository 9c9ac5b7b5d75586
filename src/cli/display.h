/* display.h: text for people at a terminal. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

/* Appends UTF-8 text, with JSON's escapes for whatever could steer a terminal or break a line. */
void display_escape(struct bytes text, struct buffer *out);
/* Prints each line of the text, escaped, after `indent`. */
void display_lines(const char *text, const char *indent);
/* The terminal columns that escaped text takes, and how many of its bytes fit in `width` of them.
 */
int display_width(const char *text);
size_t display_fit(const char *text, int width);

/* These give text that lives in `arena`. */
const char *display_count(struct arena *arena, int64_t count); /* "1,234,567" */
/* "1 row", "2 rows" */
const char *display_amount(struct arena *arena, int64_t count, const char *noun);
const char *display_size(struct arena *arena, int64_t bytes);  /* "1.2 MiB" */
const char *display_duration(struct arena *arena, int64_t ms); /* "1.5 s" */
/* "2024-06-01 10:00:00.250 UTC". Cut to seconds, a snapshot's time would name the one before it. */
const char *display_time(struct arena *arena, int64_t unix_ms);

enum { GRID_COLUMNS_MAX = 8 };

/* Aligned columns. Start with `{.layout = ...}`. */
struct grid {
    const char *layout; /* a letter for each column: 'l' aligns left and 'r' right */
    const char *indent; /* or NULL */
    char **cells;
    size_t cell_count;
};

/* Takes a string for each column, and keeps escaped copies. */
void grid_row(struct grid *grid, ...);
/* Prints on standard output, and empties the grid. */
void grid_print(struct grid *grid);
