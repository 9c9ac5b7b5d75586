/* result.h: a query's columns, and how they become a table's without loss. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "columns/schema.h"
#include "sql/duckdb.h"

/* `{0}` is empty. */
struct result {
    struct schema *schema;   /* with the types that a new table would get */
    const char **duck_types; /* of each primitive field, by id */
    size_t duck_type_count;
    struct arena arena;
};

/* Prepares the query, and runs nothing. ERROR_INVALID for names that no table can have. */
bool result_describe(struct result *result, struct duck_session *session, const char *sql,
                     struct error *err);
void result_free(struct result *result);

/* Adds to `schema` each field that only the result has, and its dotted path to the array `added`.
 * Unless `may_add`, such a field is ERROR_INVALID. */
bool result_add_columns(const struct result *result, struct schema *schema, bool may_add,
                        json_t *added, struct error *err);

/* Appends a query with the rows of `sql`, and a column for each of `schema`, which has been through
 * result_add_columns. It fails at the first value that its column cannot hold exactly. */
void result_format_query(const struct result *result, const char *sql, const struct schema *schema,
                         struct buffer *out);
/* If `err` is that failure, as DuckDB reports it, makes it plain and adds the remedy. */
void result_explain_failure(struct error *err);
