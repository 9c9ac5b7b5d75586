/* row_groups.h: what a query's reader can skip inside the files that it opens, for --explain. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Takes out of a planned source's `counts` the row groups that its filter rules out, by the bounds
 * in their files' footers. */
bool row_groups_discount(struct duck_session *session, struct source *source, struct error *err);
