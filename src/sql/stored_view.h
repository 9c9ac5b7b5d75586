/* stored_view.h: one of the catalog's Iceberg views, as a query reads it. */
#pragma once

#include "sql/syntax.h"

struct stored_view {
    struct table_name name; /* as the catalog spells it */
    json_t *description;    /* from library.h */
    struct schema *schema;
    const char *sql; /* NULL until it is read: a query that only lists it needs no more */
    struct syntax syntax;
};

/* Takes `description`. Free `out` after a failure too. */
bool stored_view_open(json_t *description, struct stored_view *out, struct error *err);
/* Fills `sql` and `syntax`. ERROR_UNSUPPORTED for another engine's SQL that DuckDB would misread.
 */
bool stored_view_read(struct stored_view *view, struct duck_session *session, struct arena *arena,
                      struct error *err);
/* Makes it known to DuckDB, which must know its tables and views already. */
bool stored_view_create(struct stored_view *view, struct duck_session *session,
                        const struct source *sources, size_t source_count, struct arena *arena,
                        struct error *err);
void stored_view_free(struct stored_view *view);
