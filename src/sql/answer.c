#include "sql/answer.h"

#include <inttypes.h>

#include "sql/shape.h"
#include "sql/statement.h"

enum { FLUSH_BYTES = 64 << 10 };

struct writer {
    const struct answer *answer;
    struct arena arena;
    struct shape **shapes;
    size_t column_count;
    uint64_t row_count;
    struct buffer out;
};

static bool flush(struct writer *writer, struct error *err)
{
    struct bytes data = buffer_bytes(&writer->out);
    writer->out.size = 0;
    *writer->answer->has_begun = true;
    return writer->answer->write(data, err);
}

/* Preparing the query as it was typed also makes DuckDB's errors point into the user's text. */
static bool write_columns(struct duck_session *session, struct writer *writer, struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(session, writer->answer->query, &prepared, err));
    writer->column_count = duck.prepared_statement_column_count(prepared);
    writer->shapes = arena_alloc(&writer->arena, writer->column_count, sizeof(struct shape *));
    for (size_t i = 0; i < writer->column_count; i++) {
        const char *name = duck.prepared_statement_column_name(prepared, i);
        writer->shapes[i] =
            shape_make(duck.prepared_statement_column_logical_type(prepared, i), &writer->arena);
        buffer_text(&writer->out, i ? ",{\"name\":" : "{\"name\":");
        buffer_json_string(&writer->out, bytes_of(name));
        buffer_text(&writer->out, ",\"type\":");
        buffer_json_string(&writer->out, bytes_of(shape_type(writer->shapes[i])));
        buffer_byte(&writer->out, '}');
        duck.free((void *)name);
    }
    duck.destroy_prepare(&prepared);
    return true;
}

static bool start_as_text(struct duck_session *session, const struct writer *writer,
                          duckdb_result *out, struct error *err)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "FROM (%s\n) SELECT ", writer->answer->query);
    for (size_t i = 0; i < writer->column_count; i++)
        buffer_printf(&sql, "%s#%zu::%s", i ? ", " : "", i + 1, shape_text_type(writer->shapes[i]));
    bool ok = statement_stream(session, buffer_string(&sql), out, err);
    buffer_free(&sql);
    return ok;
}

static bool write_chunk(struct writer *writer, duckdb_data_chunk chunk, struct error *err)
{
    for (size_t i = 0; i < writer->column_count; i++)
        shape_load(writer->shapes[i], duck.data_chunk_get_vector(chunk, i));
    for (idx_t row = 0, count = duck.data_chunk_get_size(chunk); row < count; row++) {
        buffer_text(&writer->out, writer->row_count++ ? ",\n[" : "\n[");
        for (size_t i = 0; i < writer->column_count; i++) {
            shape_format(writer->shapes[i], row, &writer->out);
            buffer_byte(&writer->out, i + 1 < writer->column_count ? ',' : ']');
        }
        if (writer->out.size >= FLUSH_BYTES)
            TRY(flush(writer, err));
    }
    return true;
}

static bool write_rows(struct duck_session *session, struct writer *writer, struct error *err)
{
    duckdb_result result;
    TRY(start_as_text(session, writer, &result, err));
    duckdb_data_chunk chunk = NULL;
    bool ok = duck_fetch(&result, &chunk, err);
    while (ok && chunk) {
        ok = write_chunk(writer, chunk, err);
        duck.destroy_data_chunk(&chunk);
        ok = ok && duck_fetch(&result, &chunk, err);
    }
    duck.destroy_result(&result);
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
    return flush(writer, err);
}

bool answer_send(struct duck_session *session, const struct answer *answer, struct error *err)
{
    struct writer writer = {.answer = answer};
    bool ok = write_answer(session, &writer, err);
    arena_free(&writer.arena);
    buffer_free(&writer.out);
    return ok;
}
