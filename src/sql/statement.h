/* statement.h: prepares the user's statement, provided that it is a query. */
#pragma once

#include "sql/duckdb.h"

/* After success the caller calls duck.destroy_prepare. ERROR_FORBIDDEN for any other statement. */
bool statement_prepare(struct duck_session *session, const char *sql,
                       duckdb_prepared_statement *out, struct error *err);
/* Prepares and starts it, as duck_stream does. */
bool statement_stream(struct duck_session *session, const char *sql, duckdb_result *out,
                      struct error *err);

typedef bool chunk_visit(void *context, duckdb_data_chunk chunk, struct error *err);

/* Passes on the rows that are left in a result. */
bool statement_drain(duckdb_result *result, chunk_visit *visit, void *context, struct error *err);
/* Streams a statement, and passes on all its rows. */
bool statement_each(struct duck_session *session, const char *sql, chunk_visit *visit,
                    void *context, struct error *err);
