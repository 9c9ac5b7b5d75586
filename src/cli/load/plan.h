/* plan.h: what all files of one `tarn load` share.
 *
 * A load reads every file twice. The survey settles how each is to be read, and finds whatever
 * would stop the load; only then is anything sent. All of this belongs to the main thread. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/map.h"
#include "columns/schema.h"

/* The first values of these follow their options' choices. */
enum date_order { ORDER_DMY, ORDER_MDY, ORDER_YMD, ORDER_UNKNOWN };
enum decimal_mark { MARK_POINT, MARK_COMMA, MARK_UNKNOWN };
enum day_numbers { DAYS_EXCEL, DAYS_UNIX, DAYS_UNKNOWN };
enum header_use { HEADER_YES, HEADER_NO, HEADER_UNKNOWN };

/* For a separator or a quote, in place of a byte. No line holds a line feed. */
enum { CHARACTER_UNKNOWN = -1, CHARACTER_NONE = '\n' };

struct load_options {
    const char *encoding; /* or NULL, as for the two below */
    const char *records;
    const char *names;
    int separator;
    int quote;
    int64_t skip_lines; /* or -1 */
    enum header_use header;
    enum date_order date_order;
    enum decimal_mark decimal_mark;
    enum day_numbers day_numbers;
    const char **text_columns;
    size_t text_column_count;
    const char **nulls;
    size_t null_count;
};

struct plan {
    struct load_options options;
    struct arena arena;
    struct schema *table;       /* its columns before the load; empty if it is new */
    struct buffer declarations; /* columns that the records alone would give the wrong type */
    struct map declared;        /* their folded names */
    struct map kinds;           /* a CSV column's folded name to its kinds of value, in all files */
    struct map text_found;      /* the folded names from --text that some file has */
    const char *file;           /* the one being surveyed */
    json_t *notes;
};

void plan_init(struct plan *plan);
void plan_free(struct plan *plan);

/* Tells the user something about the current file. */
PRINTF(2) void plan_note(struct plan *plan, const char *format, ...);
/* Asks for a column of this type, unless the table has one of that name or cannot have it. */
void plan_declare(struct plan *plan, const char *name, const char *type);
/* Whether --text names this column. */
bool plan_keeps_text(struct plan *plan, const char *name);
/* The name with its letter case folded; it lives as long as the plan. */
struct bytes plan_fold(struct plan *plan, struct bytes name);
/* The start of a user's text, safe to print. */
const char *plan_excerpt(struct plan *plan, struct bytes text);

/* Whether tarn keeps this column name for itself. */
bool name_is_reserved(const char *name);
