/* catalogue.h: tables as information_schema has them now. */
#pragma once

#include "jobs/cdc/mysql/known.h"

/* For a type as COLUMN_TYPE spells it. */
struct type catalogue_type(const char *spelling);

/* The cells of a column's row. */
enum {
    CATALOGUE_SCHEMA,
    CATALOGUE_TABLE,
    CATALOGUE_NAME,
    CATALOGUE_TYPE,
    CATALOGUE_CHARSET,
    CATALOGUE_COLLATION,
    CATALOGUE_IS_NULLABLE,
    CATALOGUE_EXTRA,
    CATALOGUE_CELLS,
};

/* One table's columns, in order. */
bool catalogue_columns(struct mysql_link *link, const char *schema, const char *name,
                       struct arena *arena, struct link_rows *out, struct error *err);

/* A listed table's `own` is an array of these. */
struct catalogue_column {
    const char *charset; /* empty for what is not text */
    const char *collation;
    bool is_nullable;
};

/* As the driver's `list`. */
bool catalogue_list(struct known_tables *known, struct cdc_tables *out, struct error *err);
