/* rows.h: runs a query and streams its rows as PostgreSQL's messages: a RowDescription, and a
 * DataRow for each. A plan is one column of text, as in PostgreSQL. */
#pragma once

#include "sql/answer.h"

enum { PG_ROW_BYTES_MAX = 32 << 20 };

/* `formats` has '0' for text or '1' for binary: none for all text, one for all, or one for each
 * column. Without `has_rows` the query is only described. `before` goes out first. */
bool pg_rows_send(struct duck_session *session, const struct answer *answer, const char *formats,
                  bool has_rows, struct bytes before, struct error *err);
