/* query.h: a query that is prepared once and run for each batch, with its result as tarn's rows. */
#pragma once

#include "columns/rows.h"
#include "jobs/into/result.h"

/* `{0}` is empty. A session runs one at a time. */
struct flow_query {
    /* Its `schema` has the columns that a new table would get. The caller may mark the key. */
    struct result result;
    struct rows rows; /* after flow_query_next */

    struct duck_session *session;
    const char *sql;
    duckdb_prepared_statement prepared;
    duckdb_result stream;
    bool is_running;
    duckdb_data_chunk chunk;
    uint32_t taken_count; /* of the chunk's rows */
};

/* Fills `result`, and runs nothing. `sql` must outlive the query. Free it after a failure too. */
bool flow_query_plan(struct flow_query *query, struct duck_session *session, const char *sql,
                     struct error *err);
/* Makes `rows` have `schema`, which must outlive the query: the result's own, or sink_schema's.
 * Columns match by name. A run then fails at a value that its column cannot hold exactly. */
bool flow_query_bind(struct flow_query *query, const struct schema *schema, struct error *err);
/* Replaces `rows` with the next few thousand. None means the end, and the call after that runs the
 * query again. */
bool flow_query_next(struct flow_query *query, struct error *err);
/* Drops the rest of a run. */
void flow_query_stop(struct flow_query *query);
void flow_query_free(struct flow_query *query);
