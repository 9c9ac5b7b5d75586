/* Parquet: DuckDB reads it and spells each value, as it does for `tarn sql`. */
#include <stdlib.h>

#include "cli/load/format.h"
#include "sql/shape.h"

struct parquet_layout {
    const char *query; /* gives text for each innermost value */
    struct shape **shapes;
    const char **names;
    size_t column_count;
    int64_t row_count;
};

/* What a type is called in Iceberg, and the SQL that prepares a value of it for shape.h. */
struct mapping {
    const char *type;
    const char *sql;
};

static const char *quote_name(struct arena *arena, const char *name)
{
    struct buffer text = {0};
    duck_quote_name(&text, name);
    const char *quoted = arena_strdup(arena, buffer_string(&text));
    buffer_free(&text);
    return quoted;
}

static struct mapping map_scalar(duckdb_logical_type type, const char *value, struct arena *arena)
{
    static const struct mapping scalars[] = {
        [DUCKDB_TYPE_BOOLEAN] = {"boolean", "%s"},
        [DUCKDB_TYPE_TINYINT] = {"int", "%s"},
        [DUCKDB_TYPE_SMALLINT] = {"int", "%s"},
        [DUCKDB_TYPE_INTEGER] = {"int", "%s"},
        [DUCKDB_TYPE_BIGINT] = {"long", "%s"},
        [DUCKDB_TYPE_UTINYINT] = {"int", "%s"},
        [DUCKDB_TYPE_USMALLINT] = {"int", "%s"},
        [DUCKDB_TYPE_UINTEGER] = {"long", "%s"},
        [DUCKDB_TYPE_UBIGINT] = {"decimal(20, 0)", "%s"},
        [DUCKDB_TYPE_FLOAT] = {"float", "%s::DOUBLE"}, /* so that it is exact in either type */
        [DUCKDB_TYPE_DOUBLE] = {"double", "%s"},
        [DUCKDB_TYPE_DATE] = {"date", "%s"},
        [DUCKDB_TYPE_TIME] = {"time", "%s"},
        [DUCKDB_TYPE_TIME_NS] = {"time", "%s"},
        [DUCKDB_TYPE_TIME_TZ] = {"time", "%s::TIME"},
        [DUCKDB_TYPE_TIMESTAMP] = {"timestamp", "%s"},
        [DUCKDB_TYPE_TIMESTAMP_S] = {"timestamp", "%s"},
        [DUCKDB_TYPE_TIMESTAMP_MS] = {"timestamp", "%s"},
        [DUCKDB_TYPE_TIMESTAMP_NS] = {"timestamp", "%s"},
        [DUCKDB_TYPE_TIMESTAMP_TZ] = {"timestamptz", "%s"},
        [DUCKDB_TYPE_UUID] = {"uuid", "%s"},
        [DUCKDB_TYPE_BLOB] = {"binary", "base64(%s)"},
    };
    duckdb_type id = duck.get_type_id(type);
    if (id == DUCKDB_TYPE_DECIMAL)
        return (struct mapping){arena_printf(arena, "decimal(%d, %d)", duck.decimal_width(type),
                                             duck.decimal_scale(type)),
                                value};
    bool is_known = id < ARRAY_COUNT(scalars) && scalars[id].type;
    struct mapping mapping = is_known ? scalars[id] : (struct mapping){"string", "%s::VARCHAR"};
    mapping.sql = arena_printf(arena, mapping.sql, value);
    return mapping;
}

static struct mapping map_type(duckdb_logical_type type, const char *value, struct arena *arena);

static struct mapping map_struct(duckdb_logical_type type, const char *value, struct arena *arena)
{
    struct buffer types = {0};
    struct buffer members = {0};
    for (idx_t i = 0; i < duck.struct_type_child_count(type); i++) {
        char *name = duck.struct_type_child_name(type, i);
        const char *quoted = quote_name(arena, name);
        struct mapping child = map_type(duck.struct_type_child_type(type, i),
                                        arena_printf(arena, "(%s).%s", value, quoted), arena);
        buffer_printf(&types, "%s%s: %s", i ? ", " : "", quoted, child.type);
        buffer_printf(&members, "%s%s := %s", i ? ", " : "", quoted, child.sql);
        duck.free(name);
    }
    struct mapping mapping = {
        arena_printf(arena, "struct<%s>", buffer_string(&types)),
        arena_printf(arena, "CASE WHEN %s IS NOT NULL THEN struct_pack(%s) END", value,
                     buffer_string(&members)),
    };
    buffer_free(&types);
    buffer_free(&members);
    return mapping;
}

/* Destroys `type`. */
static struct mapping map_type(duckdb_logical_type type, const char *value, struct arena *arena)
{
    struct mapping mapping;
    duckdb_type id = duck.get_type_id(type);
    if (id == DUCKDB_TYPE_STRUCT) {
        mapping = map_struct(type, value, arena);
    } else if (id == DUCKDB_TYPE_LIST) {
        struct mapping element = map_type(duck.list_type_child_type(type), "item", arena);
        mapping.type = arena_printf(arena, "list<%s>", element.type);
        mapping.sql =
            arena_printf(arena, "list_transform(%s, lambda item: %s)", value, element.sql);
    } else if (id == DUCKDB_TYPE_MAP) {
        struct mapping key = map_type(duck.map_type_key_type(type), "(item).key", arena);
        struct mapping held = map_type(duck.map_type_value_type(type), "(item).value", arena);
        mapping.type = arena_printf(arena, "map<%s, %s>", key.type, held.type);
        mapping.sql = arena_printf(
            arena, "map_from_entries(list_transform(map_entries(%s), lambda item: (%s, %s)))",
            value, key.sql, held.sql);
    } else {
        mapping = map_scalar(type, value, arena);
    }
    duck.destroy_logical_type(&type);
    return mapping;
}

/* The types and names of a query's columns, with no rows. */
static bool describe(struct duck_session *session, const char *query, struct arena *arena,
                     duckdb_result *out, struct error *err)
{
    return duck_stream(session, arena_printf(arena, "%s LIMIT 0", query), out, err);
}

/* Declares the file's columns, and gives the query that prepares their values as c0, c1... */
static bool map_columns(struct duck_session *session, const char *from, struct plan *plan,
                        struct parquet_layout *layout, struct error *err)
{
    struct arena *arena = &plan->arena;
    struct buffer query = {0};
    duckdb_result result;
    TRY(describe(session, from, arena, &result, err));
    layout->column_count = duck.column_count(&result);
    layout->names = arena_alloc(arena, layout->column_count, sizeof *layout->names);
    for (size_t i = 0; i < layout->column_count; i++) {
        const char *name = layout->names[i] = arena_strdup(arena, duck.column_name(&result, i));
        struct mapping mapping = map_type(duck.column_logical_type(&result, i),
                                          arena_printf(arena, "#%zu", i + 1), arena);
        buffer_printf(&query, "%s %s AS c%zu", i ? "," : "SELECT", mapping.sql, i);
        if (!name_is_reserved(name))
            plan_declare(plan, name, mapping.type);
    }
    duck.destroy_result(&result);
    layout->query = arena_printf(arena, "%s %s", buffer_string(&query), from);
    buffer_free(&query);
    return true;
}

static bool shape_columns(struct duck_session *session, struct arena *arena,
                          struct parquet_layout *layout, struct error *err)
{
    struct buffer query = {0};
    duckdb_result result;
    TRY(describe(session, layout->query, arena, &result, err));
    layout->shapes = arena_alloc(arena, layout->column_count, sizeof(struct shape *));
    for (size_t i = 0; i < layout->column_count; i++) {
        layout->shapes[i] = shape_make(duck.column_logical_type(&result, i), arena);
        buffer_printf(&query, "%s c%zu::%s", i ? "," : "SELECT", i,
                      shape_text_type(layout->shapes[i]));
    }
    duck.destroy_result(&result);
    layout->query = arena_printf(arena, "%s FROM (%s)", buffer_string(&query), layout->query);
    buffer_free(&query);
    return true;
}

/* One thread keeps the rows in order without holding any back. */
static bool open_session(struct duck_session *session, struct error *err)
{
    return duck_open(session, err) &&
           duck_run(session, "SET threads = 1; SET enable_external_file_cache = false", err);
}

static bool survey(struct input *input, struct plan *plan, struct error *err)
{
    struct parquet_layout *layout = input->layout = arena_alloc(&plan->arena, 1, sizeof *layout);
    const char *path = input->source.path;
    struct duck_session session = {0};
    struct buffer from = {0};
    struct buffer count = {0};
    buffer_text(&from, "FROM read_parquet(");
    /* DuckDB would take a leading "~" or "s3:" for more than a name. */
    duck_quote_path(&from, arena_printf(&plan->arena, "%s%s", *path == '/' ? "" : "./", path));
    buffer_text(&from, ", hive_partitioning = false)");
    const char *counting = arena_printf(&plan->arena, "SELECT count(*) %s", buffer_string(&from));
    bool ok = open_session(&session, err) &&
              map_columns(&session, buffer_string(&from), plan, layout, err) &&
              shape_columns(&session, &plan->arena, layout, err) &&
              duck_evaluate(&session, counting, NULL, &count, err);
    layout->row_count = strtoll(buffer_string(&count), NULL, 10);
    duck_close(&session);
    buffer_free(&from);
    buffer_free(&count);
    return ok;
}

static void write_row(const struct parquet_layout *layout, duckdb_data_chunk chunk, idx_t row,
                      struct buffer *out)
{
    for (size_t i = 0; i < layout->column_count; i++) {
        if (row == 0)
            shape_load(layout->shapes[i], duck.data_chunk_get_vector(chunk, i));
        buffer_byte(out, i ? ',' : '{');
        buffer_json_string(out, bytes_of(layout->names[i]));
        buffer_byte(out, ':');
        shape_format(layout->shapes[i], row, out);
    }
    buffer_text(out, "}\n");
}

static bool send_result(const struct input *input, duckdb_result *result, struct sender *sender,
                        struct error *err)
{
    const struct parquet_layout *layout = input->layout;
    for (int64_t done = 0;;) {
        duckdb_data_chunk chunk = NULL;
        TRY(duck_fetch(result, &chunk, err));
        if (!chunk)
            return true;
        bool ok = true;
        idx_t count = duck.data_chunk_get_size(chunk);
        int percent = (int)(done * 100 / (layout->row_count + 1));
        for (idx_t row = 0; ok && row < count; row++, done++) {
            write_row(layout, chunk, row, sender_lines(sender));
            ok = sender_offer(sender, input->source.name, percent, err);
        }
        duck.destroy_data_chunk(&chunk);
        TRY(ok);
    }
}

static bool send_all(const struct input *input, struct plan *plan, struct sender *sender,
                     struct error *err)
{
    (void)plan;
    const struct parquet_layout *layout = input->layout;
    struct duck_session session = {0};
    duckdb_result result;
    bool ok = open_session(&session, err) && duck_stream(&session, layout->query, &result, err);
    if (ok) {
        ok = send_result(input, &result, sender, err);
        duck.destroy_result(&result);
    }
    duck_close(&session);
    return ok;
}

const struct format format_parquet = {"parquet", survey, NULL, send_all, NULL};
