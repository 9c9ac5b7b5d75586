/* relation.h: shows rows that tarn holds to DuckDB, as a view whose rows can change between two
 * runs of a prepared statement. A scan copies only the columns that it needs. */
#pragma once

#include "columns/rows.h"
#include "sql/duckdb.h"
#include "sql/source.h"

#define COLUMN_SIGN "_sign"
#define COLUMN_ORDER "_order"

struct relation;

/* Registers a table function with these top-level columns, and appends a query of all its rows to
 * `sql`, for the caller to make a view of. It has no rows yet, and goes with the session. With
 * `is_signed`, COLUMN_SIGN and COLUMN_ORDER follow. */
bool relation_create(struct duck_session *session, const struct source_column *columns,
                     size_t count, bool is_signed, struct buffer *sql, struct relation **out,
                     struct error *err);

/* All of it must stay as it is while a statement reads the relation. */
struct relation_rows {
    const struct rows *rows; /* has fields with the columns' ids and types */
    const uint32_t *picks;   /* the rows to show; NULL for those from `first` on */
    uint32_t first;
    uint32_t count;
    const int8_t *signs; /* by row; NULL for +1 */
};

void relation_show(struct relation *relation, struct relation_rows shown);
