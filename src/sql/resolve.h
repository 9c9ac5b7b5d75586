/* resolve.h: from the names in a statement to tables and views, each loaded once. */
#pragma once

#include "sql/library.h"
#include "sql/stored_view.h"

enum { VIEW_DEPTH_MAX = 32, VIEWS_IN_QUERY_MAX = 256 };

/* The node's catalog. Calls block. */
struct sql_catalog {
    void *context;
    /* Pushes every table's name onto `*names` with ARRAY_PUSH. Their text lives in `arena`. */
    bool (*list)(void *context, struct arena *arena, struct table_name **names, size_t *count,
                 struct error *err);
    /* With every acknowledged record. ERROR_NOT_FOUND. */
    bool (*load)(void *context, struct table_name name, struct metadata **out, struct error *err);
    /* The same, but as it was last committed. */
    bool (*load_committed)(void *context, struct table_name name, struct metadata **out,
                           struct error *err);
};

/* Zero it and set the first eight. */
struct resolver {
    const struct sql_catalog *catalog;
    const struct sql_library *library;
    struct duck_session *session;
    struct table_name defined; /* a view that the statement is to become; or `{0}` */
    struct arena *arena;
    const char *point; /* of history, or NULL for now; with these, as point_find takes them */
    unsigned point_kinds;
    const char *table_zone; /* for tables that set none; or NULL */
    struct source *sources;
    size_t source_count;
    struct stored_view *views; /* each after those that it reads */
    size_t view_count;
    bool lists_tables; /* then `sources` has them all */
    bool listed;       /* whether `names` has been filled */
    struct table_name *names;
    size_t name_count;
    struct table_name *view_names; /* filled with them */
    size_t view_name_count;
};

/* Fills `names`, unless that has been done. */
bool resolve_list(struct resolver *resolver, struct error *err);
/* NULL unless it has been loaded. */
struct source *resolve_find_source(const struct resolver *resolver, struct table_name name);
struct stored_view *resolve_find_view(const struct resolver *resolver, struct table_name name);
/* Gives the name of either as the catalog spells it. */
bool resolve_spell(const struct resolver *resolver, struct table_name *name);
/* Fills `sources` and `views`. A name that is neither's is left for DuckDB to judge. */
bool resolve_tables(struct resolver *resolver, const struct syntax *syntax, const char *statement,
                    struct error *err);
/* If `err` is DuckDB's complaint about such a name, replaces it with one that offers the nearest.
 */
void resolve_explain_failure(const struct resolver *resolver, const struct syntax *syntax,
                             struct error *err);
void resolve_end(struct resolver *resolver);
