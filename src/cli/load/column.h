/* column.h: how one column of one file is to be read, judged from all of its values.
 *
 * Show it every value with column_observe, call column_settle once all files have been observed,
 * and then column_write turns each value into JSON. */
#pragma once

#include "cli/load/plan.h"

enum reading { READ_TEXT, READ_BOOLEAN, READ_NUMBER, READ_DATE, READ_TIME, READ_NESTED };

/* The first value of some sort, for messages. */
struct sighting {
    int64_t line; /* 0 if there was none */
    const char *text;
};

/* What the values say about a choice between two ways to read them. */
struct evidence {
    struct sighting only[2]; /* by date_order or decimal_mark: fits that way and not the other */
    struct sighting either;  /* fits both, with different results */
};

struct column {
    struct plan *plan;
    const char *name;
    const struct field *field; /* the table's, or NULL */
    bool dates_only;           /* a JSON field, whose other values have their types already */
    bool is_forced_text;
    unsigned *kinds; /* of its values; columns of one name in several CSV files share them */
    int64_t typed_count;
    int64_t text_count;
    int64_t serial_count;
    struct sighting first_text, first_missing, first_serial, first_short_year;
    struct evidence orders, marks;

    enum reading reading;
    enum date_order order;
    enum decimal_mark mark;
};

/* These live as long as the plan. `path` is dotted, and `field` may be NULL. */
struct column *column_for_csv(struct plan *plan, const char *name);
struct column *column_for_json(struct plan *plan, const char *path, const struct field *field);

void column_observe(struct column *column, struct bytes text, int64_t line);
/* The decimal marks that its values prove, as bits. */
unsigned column_proven_marks(const struct column *column);
/* `file_marks` are the proven marks of all the file's columns, and `usual` is what to assume
 * without any. Fails, naming a value and an option, if the column can be read in two ways. */
bool column_settle(struct column *column, unsigned file_marks, enum decimal_mark usual,
                   struct error *err);
/* Whether a JSON field's values need column_write. */
bool column_respells(const struct column *column);
/* Whether the table has it as a date or a timestamp, where numbers count days or seconds. */
bool column_is_dated(const struct column *column);
/* Appends the value in the column's type. False, with nothing appended, if it is to go as it was
 * written. */
bool column_write(const struct column *column, struct bytes text, struct buffer *out);

/* Whether the text is a number, a date or a boolean, which a header's names seldom are. */
bool text_is_value(struct bytes text);
