/* catalog.h: pg_catalog and information_schema, as far as one query names them. catalog.sql defines
 * them over the node's tables. */
#pragma once

#include "sql/engine.h"

/* Zero it and set the first three. */
struct pg_catalog {
    struct sql_engine *engine;
    struct map *cache;     /* as outline_columns takes it */
    const json_t *session; /* as work.h specifies it */

    struct arena arena;
    struct definition *definitions;
    size_t definition_count;
    json_t *relations;
};

/* Appends the query as DuckDB must read it, and notes what it needs. */
void pg_catalog_translate(struct pg_catalog *catalog, const char *query, struct buffer *out);
/* Whether a table that the translated query names is one of those. */
bool pg_catalog_has(const struct pg_catalog *catalog, struct table_name name);
/* Creates all that it needs. */
bool pg_catalog_create(struct pg_catalog *catalog, struct duck_session *session, struct error *err);
void pg_catalog_free(struct pg_catalog *catalog);
