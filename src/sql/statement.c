#include "sql/statement.h"

#include "sql/syntax.h"

/* DuckDB makes a PIVOT into steps that create types in memory, and then the query. */
static bool is_allowed(duckdb_prepared_statement step, bool is_last)
{
    duckdb_statement_type type = duck.prepared_statement_type(step);
    return type == (is_last ? DUCKDB_STATEMENT_TYPE_SELECT : DUCKDB_STATEMENT_TYPE_CREATE);
}

static bool prepare_step(struct duck_session *session, duckdb_extracted_statements steps,
                         idx_t index, bool is_last, duckdb_prepared_statement *out,
                         struct error *err)
{
    if (duck.prepare_extracted_statement(session->connection, steps, index, out) != DuckDBSuccess)
        return duck_fail(duck.prepare_error(*out), err);
    if (!is_allowed(*out, is_last))
        return syntax_refuse_write(err);
    if (duck.nparams(*out) > 0) {
        error_set(err, ERROR_INVALID, "the query has a parameter, such as ? or $1");
        return error_hint(err, "Write its value into the query.");
    }
    if (is_last)
        return true;
    duckdb_result result = {0};
    bool ok = duck.execute_prepared(*out, &result) == DuckDBSuccess ||
              duck_fail(duck.result_error(&result), err);
    duck.destroy_result(&result);
    return ok;
}

bool statement_prepare(struct duck_session *session, const char *sql,
                       duckdb_prepared_statement *out, struct error *err)
{
    duckdb_extracted_statements steps = NULL;
    idx_t count = duck.extract_statements(session->connection, sql, &steps);
    bool ok = count > 0 || duck_fail(duck.extract_statements_error(steps), err);
    for (idx_t i = 0; ok && i < count; i++) {
        *out = NULL;
        ok = prepare_step(session, steps, i, i + 1 == count, out, err);
        if (!ok || i + 1 < count)
            duck.destroy_prepare(out);
    }
    duck.destroy_extracted(&steps);
    return ok;
}

bool statement_stream(struct duck_session *session, const char *sql, duckdb_result *out,
                      struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(session, sql, &prepared, err));
    bool ok = duck_stream_prepared(prepared, out, err);
    duck.destroy_prepare(&prepared);
    return ok;
}

bool statement_drain(duckdb_result *result, chunk_visit *visit, void *context, struct error *err)
{
    duckdb_data_chunk chunk = NULL;
    bool ok = duck_fetch(result, &chunk, err);
    while (ok && chunk) {
        ok = visit(context, chunk, err);
        duck.destroy_data_chunk(&chunk);
        ok = ok && duck_fetch(result, &chunk, err);
    }
    return ok;
}

bool statement_each(struct duck_session *session, const char *sql, chunk_visit *visit,
                    void *context, struct error *err)
{
    duckdb_result result;
    TRY(statement_stream(session, sql, &result, err));
    bool ok = statement_drain(&result, visit, context, err);
    duck.destroy_result(&result);
    return ok;
}
