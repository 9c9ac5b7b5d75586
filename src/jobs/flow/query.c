#include "jobs/flow/query.h"

#include "jobs/chunk.h"
#include "sql/statement.h"

enum { ROWS_BYTES_MAX = 16 << 20, CHUNK_ROWS_MAX = 2048 };

bool flow_query_plan(struct flow_query *query, struct duck_session *session, const char *sql,
                     struct error *err)
{
    query->session = session;
    query->sql = sql;
    return result_describe(&query->result, session, sql, err);
}

void flow_query_stop(struct flow_query *query)
{
    if (query->is_running) {
        duck.destroy_data_chunk(&query->chunk);
        duck.destroy_result(&query->stream);
    }
    query->is_running = false;
}

static void unbind(struct flow_query *query)
{
    flow_query_stop(query);
    if (query->prepared)
        duck.destroy_prepare(&query->prepared);
    rows_free(&query->rows);
    query->rows = (struct rows){0};
}

bool flow_query_bind(struct flow_query *query, const struct schema *schema, struct error *err)
{
    unbind(query);
    rows_init(&query->rows, schema);
    struct buffer sql = {0};
    result_format_query(&query->result, query->sql, schema, &sql);
    bool ok = statement_prepare(query->session, buffer_string(&sql), &query->prepared, err);
    buffer_free(&sql);
    return ok;
}

static bool take_rows(struct flow_query *query, struct error *err)
{
    uint32_t picks[CHUNK_ROWS_MAX];
    size_t count = duck.data_chunk_get_size(query->chunk) - query->taken_count;
    struct chunk_part part = {.chunk = query->chunk,
                              .count = count < CHUNK_ROWS_MAX ? count : CHUNK_ROWS_MAX,
                              .column_count = query->rows.schema->root.child_count};
    for (uint32_t i = 0; query->taken_count > 0 && i < part.count; i++)
        picks[i] = query->taken_count + i;
    part.picks = query->taken_count > 0 ? picks : NULL;
    TRY(chunk_to_rows(&part, ROWS_BYTES_MAX, &query->rows, err));
    query->taken_count += query->rows.count;
    return true;
}

static bool advance(struct flow_query *query, struct error *err)
{
    rows_truncate(&query->rows, 0);
    TRY(query->is_running || duck_stream_prepared(query->prepared, &query->stream, err));
    query->is_running = true;
    if (!query->chunk || query->taken_count == duck.data_chunk_get_size(query->chunk)) {
        duck.destroy_data_chunk(&query->chunk);
        query->taken_count = 0;
        TRY(duck_fetch(&query->stream, &query->chunk, err));
    }
    return !query->chunk || take_rows(query, err);
}

bool flow_query_next(struct flow_query *query, struct error *err)
{
    bool ok = advance(query, err);
    if (!ok)
        result_explain_failure(err);
    if (!ok || !query->chunk)
        flow_query_stop(query);
    return ok;
}

void flow_query_free(struct flow_query *query)
{
    unbind(query);
    result_free(&query->result);
    *query = (struct flow_query){0};
}
