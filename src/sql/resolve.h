/* resolve.h: from the names in a statement to tables, each loaded once. */
#pragma once

#include "sql/syntax.h"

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
    bool (*has_view)(void *context, struct table_name name);
};

/* Zero it and set the first five. */
struct resolver {
    const struct sql_catalog *catalog;
    struct arena *arena;
    const char *point; /* of history, or NULL for now; with these, as point_find takes them */
    unsigned point_kinds;
    const char *table_zone; /* for tables that set none; or NULL */
    struct source *sources;
    size_t source_count;
    bool lists_tables; /* then `sources` has them all */
    bool listed;       /* whether `names` has been filled */
    struct table_name *names;
    size_t name_count;
};

/* Fills `names`, unless that has been done. */
bool resolve_list(struct resolver *resolver, struct error *err);
/* Fills `sources`. A name that is no table's is left for DuckDB to judge. */
bool resolve_tables(struct resolver *resolver, const struct syntax *syntax, const char *statement,
                    struct error *err);
/* If `err` is DuckDB's complaint about such a name, replaces it with one that offers the nearest.
 */
void resolve_explain_failure(const struct resolver *resolver, const struct syntax *syntax,
                             struct error *err);
void resolve_end(struct resolver *resolver);
