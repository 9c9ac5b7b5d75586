/* syntax.h: what a statement names, from DuckDB's syntax tree. Nothing here binds or runs it. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* `{0}` is empty. */
struct syntax {
    json_t *tree; /* NULL for a PIVOT that finds its own columns, which DuckDB gives no tree for */
    /* The names after FROM or JOIN that no WITH defines. Some may be DuckDB's own views. */
    struct table_name *references;
    size_t reference_count;
    bool has_star;
    bool lists_tables;  /* as SHOW ALL TABLES does */
    bool names_vaguely; /* any word may be a table's name, as in histogram(clicks, price) */
};

/* Reads one statement. Free `out` after a failure too. ERROR_FORBIDDEN for a statement that is not
 * a query, or that calls a function which reaches files or changes settings. */
bool syntax_read(struct duck_session *session, const char *statement, struct arena *arena,
                 struct syntax *out, struct error *err);
void syntax_free(struct syntax *syntax);

/* ERROR_INVALID unless it is a query that names all of its tables, as a view's must be. */
bool syntax_check_storable(const struct syntax *syntax, struct error *err);
/* Gives each table with no namespace this one, in the tree and the references. If `has_catalogs`,
 * the first of three parts is an engine's name for the catalog, and goes. */
void syntax_anchor(struct syntax *syntax, const char *namespace, bool has_catalogs,
                   struct arena *arena);
/* Shows `visit` each BASE_TABLE node that no WITH defines, which it may change. Those for which it
 * leaves `*is_reference` true become the references. */
typedef bool syntax_table_visit(void *context, json_t *node, bool *is_reference, struct error *err);
bool syntax_revisit(struct syntax *syntax, syntax_table_visit *visit, void *context,
                    struct arena *arena, struct error *err);
/* Whether a star gives some of the result's columns. */
bool syntax_selects_star(const json_t *tree);
/* The table that a BASE_TABLE node names, unless a WITH defines that name. */
struct table_name syntax_table_name(const json_t *node, struct arena *arena);

/* Whether a name that is no table's is one of the views that list tables. */
bool syntax_is_catalog_view(struct table_name name);

/* Appends the statement to run. It differs from the one that was read only if a `*` must skip a
 * hidden column, or DuckDB would take a table's name for something else. With a NULL `statement` it
 * is always written from the tree. */
bool syntax_adapt(struct duck_session *session, struct syntax *syntax, const char *statement,
                  const struct source *sources, size_t source_count, struct arena *arena,
                  struct buffer *out, struct error *err);

/* The refusal of a statement that is not a query. False. */
bool syntax_refuse_write(struct error *err);
