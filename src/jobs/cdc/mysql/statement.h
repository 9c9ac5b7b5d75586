/* statement.h: what a logged statement did to tables, as far as its text tells.
 *
 * Types are not read here: each row event comes with its table's. The text tells only what those
 * cannot: which column is which after a rename, and which values changed with no row event. The
 * server has accepted the statement, so nothing is checked. */
#pragma once

#include "jobs/cdc/mysql/words.h"

enum effect_kind {
    EFFECT_CREATE,
    EFFECT_ALTER,
    EFFECT_TRUNCATE,
    EFFECT_RENAME_TABLE,  /* to `new_schema` and `new_name` */
    EFFECT_RENAME_COLUMN, /* to `new_name` */
    EFFECT_DROP_COLUMN,
    EFFECT_ADD_NULL_COLUMN,   /* the rows that were there have null in it */
    EFFECT_ADD_FILLED_COLUMN, /* they may not have */
    EFFECT_ADD_UNIQUE_KEY,
    EFFECT_ADD_TRIGGER, /* whose name is `column` */
    EFFECT_CONVERT,     /* values may have changed: those of `column`, or any if that is NULL */
    /* For these a NULL `name` is every table in `schema`, and a NULL `schema` is every table. */
    EFFECT_REPLACE_ROWS, /* by a drop, or a partition's coming or going */
    EFFECT_WRITE_ROWS,   /* by a statement that was logged in place of its rows */
};

struct effect {
    enum effect_kind kind;
    const char *schema;
    const char *name;
    const char *column;
    const char *new_schema;
    const char *new_name;
};

/* `{0}` is empty. */
struct effects {
    struct arena arena; /* holds the names */
    struct effect *items;
    size_t count;
};

/* Adds the effects. Renames and drops of columns come first, and all go by the old names; the rest
 * go by the new. `schema` is that of tables named without one. */
void statement_read(struct words start, struct bytes schema, struct effects *effects);
void effects_free(struct effects *effects);
