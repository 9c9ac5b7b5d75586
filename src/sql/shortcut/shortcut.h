/* shortcut.h: answers a query of one table from one of its materialized views, if that has every
 * record that was acknowledged before. Calls block. No failure here fails the query: it only leaves
 * the view out. */
#pragma once

#include "sql/reach.h"
#include "sql/resolve.h"
#include "sql/rollup.h"

/* Zero it and set the first four. */
struct shortcut {
    struct resolver *tables; /* of a query with one source and no views */
    struct store *store;
    struct map *shown_cache; /* as source_find_shown takes it */
    struct reach *reach;

    struct buffer report; /* lines for people: what was read, and why */
    struct rollup query;
    struct candidate *candidates;
    size_t candidate_count;
};

/* Loads the views that may serve, and adds them to `reach`. Call once the source's columns are
 * chosen, and before the session is sealed or the syntax adapted. `obstacle`, unless NULL, is why
 * none may. */
void shortcut_gather(struct shortcut *shortcut, const struct syntax *syntax, const char *obstacle);
/* `sql` is the adapted query. If this gives true, it is now one of a view, which has taken the
 * source's place. The session must be sealed. */
bool shortcut_take(struct shortcut *shortcut, struct buffer *sql);
void shortcut_free(struct shortcut *shortcut);
