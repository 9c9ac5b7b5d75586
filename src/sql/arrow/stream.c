#include "sql/arrow/stream.h"

#include "sql/arrow/ipc.h"
#include "sql/statement.h"

struct writer {
    const struct answer *answer;
    struct arena arena;
    duckdb_arrow_options options;
    struct ArrowSchema schema;
    struct buffer out;
};

static bool check(duckdb_error_data failure, struct error *err)
{
    bool ok = !failure || !duck.error_data_has_error(failure) ||
              duck_fail(duck.error_data_message(failure), err);
    duck.destroy_error_data(&failure);
    return ok;
}

static bool write_schema(struct writer *writer, duckdb_result *result,
                         const struct answer_column *columns, struct error *err)
{
    idx_t count = duck.column_count(result);
    duckdb_logical_type *types = arena_alloc(&writer->arena, count, sizeof(duckdb_logical_type));
    const char **names = arena_alloc(&writer->arena, count, sizeof *names);
    for (idx_t i = 0; i < count; i++) {
        types[i] = duck.column_logical_type(result, i);
        names[i] = columns[i].name;
    }
    writer->options = duck.result_get_arrow_options(result);
    bool ok =
        check(duck.to_arrow_schema(writer->options, types, names, count, &writer->schema), err);
    for (idx_t i = 0; i < count; i++)
        duck.destroy_logical_type(&types[i]);
    return ok && ipc_write_schema(&writer->schema, &writer->out, err);
}

static bool write_chunk(void *context, duckdb_data_chunk chunk, struct error *err)
{
    struct writer *writer = context;
    struct ArrowArray array = {0};
    TRY(check(duck.data_chunk_to_arrow(writer->options, chunk, &array), err));
    ipc_write_batch(&writer->schema, &array, &writer->out);
    array.release(&array);
    return writer->out.size < ANSWER_FLUSH_BYTES || answer_flush(writer->answer, &writer->out, err);
}

static bool write_stream(struct duck_session *session, struct writer *writer, struct error *err)
{
    struct answer_column *columns = NULL;
    size_t count = 0;
    TRY(answer_describe(session, writer->answer->query, &writer->arena, &columns, &count, err));
    struct buffer sql = {0};
    buffer_printf(&sql, "FROM (%s\n) SELECT ", writer->answer->query);
    for (size_t i = 0; i < count; i++)
        buffer_printf(&sql, "%s#%zu::%s", i ? ", " : "", i + 1, shape_arrow_type(columns[i].shape));
    duckdb_result result = {0};
    bool ok = statement_stream(session, buffer_string(&sql), &result, err) &&
              write_schema(writer, &result, columns, err) &&
              statement_drain(&result, write_chunk, writer, err);
    duck.destroy_result(&result);
    buffer_free(&sql);
    ipc_write_end(&writer->out);
    return ok && answer_flush(writer->answer, &writer->out, err);
}

bool arrow_send(void *context, struct duck_session *session, const struct answer *answer,
                struct error *err)
{
    (void)context;
    if (!answer->query || answer->plan) {
        error_set(err, ERROR_INVALID,
                  "only a query has an answer in Arrow, and not EXPLAIN or SET");
        return error_hint(err, "Ask for JSON.");
    }
    struct writer writer = {.answer = answer};
    bool ok = write_stream(session, &writer, err);
    if (writer.schema.release)
        writer.schema.release(&writer.schema);
    duck.destroy_arrow_options(&writer.options);
    arena_free(&writer.arena);
    buffer_free(&writer.out);
    return ok;
}
