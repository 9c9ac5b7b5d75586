/* statement.h: prepares the user's statement, provided that it is a query. */
#pragma once

#include "sql/duckdb.h"

/* After success the caller calls duck.destroy_prepare. ERROR_FORBIDDEN for any other statement. */
bool statement_prepare(struct duck_session *session, const char *sql,
                       duckdb_prepared_statement *out, struct error *err);
/* Prepares and starts it, as duck_stream does. */
bool statement_stream(struct duck_session *session, const char *sql, duckdb_result *out,
                      struct error *err);
