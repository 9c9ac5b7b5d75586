#include "sql/postgres/rows.h"

#include "sql/postgres/message.h"
#include "sql/postgres/value.h"
#include "sql/statement.h"

enum { COLUMNS_MAX = INT16_MAX };

struct writer {
    const struct answer *answer;
    const char *formats;
    struct arena arena;
    struct pg_value *values;
    size_t column_count;
    struct buffer out;
};

static bool write_description(struct duck_session *session, struct writer *writer,
                              struct error *err)
{
    struct answer_column *columns = NULL;
    TRY(answer_describe(session, writer->answer->query, &writer->arena, &columns,
                        &writer->column_count, err));
    size_t format_count = strlen(writer->formats);
    if (writer->column_count > COLUMNS_MAX)
        return error_set(err, ERROR_LIMIT, "a result can have %d columns", COLUMNS_MAX);
    if (format_count > 1 && format_count != writer->column_count)
        return error_set(err, ERROR_PROTOCOL, "the query has %zu columns, but %zu formats",
                         writer->column_count, format_count);
    writer->values = arena_alloc(&writer->arena, writer->column_count, sizeof *writer->values);
    size_t start = pg_begin(&writer->out, 'T');
    pg_put16(&writer->out, (int32_t)writer->column_count);
    for (size_t i = 0; i < writer->column_count; i++) {
        struct pg_typing typing = pg_typing_of_duck(shape_type(columns[i].shape));
        /* asyncpg looks an array's type up, and needs this of the answer to be a "char". */
        if (typing.type->kind == PG_TEXT && !typing.is_array &&
            strcmp(columns[i].name, "elemdelim") == 0)
            typing = pg_typing_of_cast("char");
        bool is_binary = writer->formats[format_count > 1 ? i : 0] == '1';
        writer->values[i] =
            (struct pg_value){.typing = typing, .shape = columns[i].shape, .is_binary = is_binary};
        pg_put_column(&writer->out,
                      &(struct pg_column){columns[i].name, pg_typing_oid(typing), typing.modifier,
                                          (int16_t)(typing.is_array ? -1 : typing.type->size),
                                          is_binary});
    }
    pg_end(&writer->out, start);
    return true;
}

static bool write_chunk(void *context, duckdb_data_chunk chunk, struct error *err)
{
    struct writer *writer = context;
    for (size_t i = 0; i < writer->column_count; i++)
        pg_value_load(&writer->values[i], duck.data_chunk_get_vector(chunk, i));
    for (idx_t row = 0, count = duck.data_chunk_get_size(chunk); row < count; row++) {
        size_t start = pg_begin(&writer->out, 'D');
        pg_put16(&writer->out, (int32_t)writer->column_count);
        for (size_t i = 0; i < writer->column_count; i++)
            pg_value_write(&writer->values[i], row, &writer->out);
        if (writer->out.size - start > PG_ROW_BYTES_MAX) {
            error_set(err, ERROR_LIMIT, "a row is larger than %d MiB", PG_ROW_BYTES_MAX >> 20);
            return error_hint(err, "Select less of it, or use `tarn sql`.");
        }
        pg_end(&writer->out, start);
        if (writer->out.size >= ANSWER_FLUSH_BYTES)
            TRY(answer_flush(writer->answer, &writer->out, err));
    }
    return true;
}

static bool write_rows(struct duck_session *session, struct writer *writer, struct error *err)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "FROM (%s\n) SELECT ", writer->answer->query);
    for (size_t i = 0; i < writer->column_count; i++) {
        buffer_printf(&sql, "%s#%zu", i ? ", " : "", i + 1);
        pg_value_cast(&writer->values[i], &sql);
    }
    bool ok = statement_each(session, buffer_string(&sql), write_chunk, writer, err);
    buffer_free(&sql);
    return ok;
}

static void write_plan(struct writer *writer, bool has_rows)
{
    pg_put_text_column(&writer->out, "QUERY PLAN", (int16_t)(*writer->formats == '1'));
    for (const char *at = writer->answer->plan; has_rows && *at;) {
        size_t size = strcspn(at, "\n");
        pg_put_text_row(&writer->out, bytes_make(at, size));
        at += size + (at[size] == '\n');
    }
}

bool pg_rows_send(struct duck_session *session, const struct answer *answer, const char *formats,
                  bool has_rows, struct bytes before, struct error *err)
{
    struct writer writer = {.answer = answer, .formats = formats};
    buffer_append(&writer.out, before.data, before.size);
    if (answer->plan)
        write_plan(&writer, has_rows);
    bool ok = answer->plan || (write_description(session, &writer, err) &&
                               (!has_rows || write_rows(session, &writer, err)));
    ok = ok && answer_flush(answer, &writer.out, err);
    arena_free(&writer.arena);
    buffer_free(&writer.out);
    return ok;
}
