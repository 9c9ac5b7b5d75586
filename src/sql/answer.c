#include "sql/answer.h"

#include <inttypes.h>

#include "sql/statement.h"

struct writer {
    const struct answer *answer;
    struct arena arena;
    struct answer_column *columns;
    size_t column_count;
    uint64_t row_count;
    struct buffer out;
};

bool answer_flush(const struct answer *answer, struct buffer *out, struct error *err)
{
    struct bytes data = buffer_bytes(out);
    out->size = 0;
    *answer->has_begun = true;
    return answer->write(data, err);
}

/* Preparing the query as it was typed also makes DuckDB's errors point into the user's text. */
bool answer_describe(struct duck_session *session, const char *query, struct arena *arena,
                     struct answer_column **columns, size_t *count, struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(session, query, &prepared, err));
    *count = duck.prepared_statement_column_count(prepared);
    *columns = arena_alloc(arena, *count, sizeof **columns);
    for (size_t i = 0; i < *count; i++) {
        const char *name = duck.prepared_statement_column_name(prepared, i);
        (*columns)[i] = (struct answer_column){
            arena_strdup(arena, name),
            shape_make(duck.prepared_statement_column_logical_type(prepared, i), arena)};
        duck.free((void *)name);
    }
    duck.destroy_prepare(&prepared);
    return true;
}

static bool write_columns(struct duck_session *session, struct writer *writer, struct error *err)
{
    TRY(answer_describe(session, writer->answer->query, &writer->arena, &writer->columns,
                        &writer->column_count, err));
    for (size_t i = 0; i < writer->column_count; i++) {
        buffer_text(&writer->out, i ? ",{\"name\":" : "{\"name\":");
        buffer_json_string(&writer->out, bytes_of(writer->columns[i].name));
        buffer_text(&writer->out, ",\"type\":");
        buffer_json_string(&writer->out, bytes_of(shape_type(writer->columns[i].shape)));
        buffer_byte(&writer->out, '}');
    }
    return true;
}

static bool write_chunk(void *context, duckdb_data_chunk chunk, struct error *err)
{
    struct writer *writer = context;
    for (size_t i = 0; i < writer->column_count; i++)
        shape_load(writer->columns[i].shape, duck.data_chunk_get_vector(chunk, i));
    for (idx_t row = 0, count = duck.data_chunk_get_size(chunk); row < count; row++) {
        buffer_text(&writer->out, writer->row_count++ ? ",\n[" : "\n[");
        for (size_t i = 0; i < writer->column_count; i++) {
            shape_format(writer->columns[i].shape, row, &writer->out);
            buffer_byte(&writer->out, i + 1 < writer->column_count ? ',' : ']');
        }
        if (writer->out.size >= ANSWER_FLUSH_BYTES)
            TRY(answer_flush(writer->answer, &writer->out, err));
    }
    return true;
}

static bool write_rows(struct duck_session *session, struct writer *writer, struct error *err)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "FROM (%s\n) SELECT ", writer->answer->query);
    for (size_t i = 0; i < writer->column_count; i++)
        buffer_printf(&sql, "%s#%zu::%s", i ? ", " : "", i + 1,
                      shape_text_type(writer->columns[i].shape));
    bool ok = statement_each(session, buffer_string(&sql), write_chunk, writer, err);
    buffer_free(&sql);
    return ok;
}

static bool write_answer(struct duck_session *session, struct writer *writer, struct error *err)
{
    const struct answer *answer = writer->answer;
    struct buffer *out = &writer->out;
    buffer_text(out, "{\"columns\":[");
    TRY(!answer->query || write_columns(session, writer, err));
    buffer_text(out, "],\"rows\":[");
    TRY(!answer->query || write_rows(session, writer, err));
    buffer_printf(out, "\n],\"row_count\":%" PRIu64 ",\"time_zone\":", writer->row_count);
    buffer_json_string(out, bytes_of(answer->time_zone));
    if (answer->plan) {
        buffer_text(out, ",\"plan\":");
        buffer_json_string(out, bytes_of(answer->plan));
    }
    buffer_text(out, "}\n");
    return answer_flush(writer->answer, &writer->out, err);
}

bool answer_send(struct duck_session *session, const struct answer *answer, struct error *err)
{
    struct writer writer = {.answer = answer};
    bool ok = write_answer(session, &writer, err);
    arena_free(&writer.arena);
    buffer_free(&writer.out);
    return ok;
}
