/* macro.h: one macro: its statement as syntax trees, and its body with a call's arguments in it. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "sql/duckdb.h"

/* `{0}` is empty. */
struct macro {
    const char *name; /* in lower case */
    const char *sql;  /* the statement, from its name on */
    bool is_table;
    json_t *parameters; /* an array of expressions: a name, or a default with the name as alias */
    json_t *tree;       /* of the body as a query, whose only column is a scalar macro's value */
};

/* `sql` is what follows CREATE MACRO. Free `out` after a failure too. */
bool macro_parse(struct duck_session *session, const char *sql, struct arena *arena,
                 struct macro *out, struct error *err);
void macro_free(struct macro *macro);
/* ERROR_INVALID if, outside subqueries, a scalar macro names anything but its parameters. */
bool macro_check_names(const struct macro *macro, struct error *err);

/* Replaces `call`, a FUNCTION or TABLE_FUNCTION node, by the body. Takes the nodes that it copies
 * from `*budget`, and fails with ERROR_LIMIT if that is too small. */
bool macro_apply(const struct macro *macro, struct duck_session *session, json_t *call,
                 size_t *budget, struct error *err);
