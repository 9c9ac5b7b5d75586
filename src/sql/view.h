/* view.h: makes a table known to DuckDB, as a view of the files that a query needs. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* The database that holds a schema for each namespace. */
#define VIEW_DATABASE "memory"

/* Creates or replaces the view of `source->files`, whose fields it matches by id. */
bool view_create(struct duck_session *session, const struct source *source, struct error *err);
/* Appends that view's query, for a source with at least one file. */
bool view_format_query(struct duck_session *session, const struct source *source,
                       struct buffer *sql, struct error *err);

/* Appends statements that create the source's schema and then a "VIEW" or "TABLE" with its name and
 * columns, up to where the query goes. */
void view_begin(const struct source *source, const char *kind, struct buffer *sql);
/* The same, up to the name. */
void view_begin_named(struct table_name name, const char *kind, struct buffer *sql);
/* Appends a null of each column's type, with commas between. */
void view_format_nulls(const struct source *source, struct buffer *sql);
