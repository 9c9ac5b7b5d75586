#include "jobs/into/result.h"

#include <stdlib.h>

#include "base/nearest.h"
#include "sql/shape.h"
#include "sql/statement.h"

/* Digits that hold any unsigned 64-bit number. */
enum { UBIGINT_DIGITS = 20 };

/* A type that Iceberg has nothing for, such as INTERVAL, is kept as its text. */
static struct type natural_type(duckdb_logical_type type)
{
    switch (duck.get_type_id(type)) {
    case DUCKDB_TYPE_BOOLEAN:
        return (struct type){.id = TYPE_BOOLEAN};
    case DUCKDB_TYPE_TINYINT:
    case DUCKDB_TYPE_SMALLINT:
    case DUCKDB_TYPE_INTEGER:
    case DUCKDB_TYPE_UTINYINT:
    case DUCKDB_TYPE_USMALLINT:
        return (struct type){.id = TYPE_INT};
    case DUCKDB_TYPE_UINTEGER:
    case DUCKDB_TYPE_BIGINT:
    case DUCKDB_TYPE_HUGEINT: /* what sum() gives */
    case DUCKDB_TYPE_UHUGEINT:
        return (struct type){.id = TYPE_LONG};
    case DUCKDB_TYPE_UBIGINT:
        return (struct type){.id = TYPE_DECIMAL, .precision = UBIGINT_DIGITS};
    case DUCKDB_TYPE_DECIMAL:
        return (struct type){.id = TYPE_DECIMAL,
                             .precision = duck.decimal_width(type),
                             .scale = duck.decimal_scale(type)};
    case DUCKDB_TYPE_FLOAT:
        return (struct type){.id = TYPE_FLOAT};
    case DUCKDB_TYPE_DOUBLE:
        return (struct type){.id = TYPE_DOUBLE};
    case DUCKDB_TYPE_DATE:
        return (struct type){.id = TYPE_DATE};
    case DUCKDB_TYPE_TIME:
    case DUCKDB_TYPE_TIME_NS:
        return (struct type){.id = TYPE_TIME};
    case DUCKDB_TYPE_TIMESTAMP:
    case DUCKDB_TYPE_TIMESTAMP_S:
    case DUCKDB_TYPE_TIMESTAMP_MS:
    case DUCKDB_TYPE_TIMESTAMP_NS:
        return (struct type){.id = TYPE_TIMESTAMP};
    case DUCKDB_TYPE_TIMESTAMP_TZ:
        return (struct type){.id = TYPE_TIMESTAMPTZ};
    case DUCKDB_TYPE_BLOB:
        return (struct type){.id = TYPE_BINARY};
    case DUCKDB_TYPE_UUID:
        return (struct type){.id = TYPE_UUID};
    case DUCKDB_TYPE_STRUCT:
        return (struct type){.id = TYPE_STRUCT};
    case DUCKDB_TYPE_LIST:
    case DUCKDB_TYPE_ARRAY:
        return (struct type){.id = TYPE_LIST};
    case DUCKDB_TYPE_MAP:
        return (struct type){.id = TYPE_MAP};
    default:
        return (struct type){.id = TYPE_STRING};
    }
}

static bool describe_field(struct result *result, struct field *parent, const char *name,
                           duckdb_logical_type type, struct error *err);

static bool describe_children(struct result *result, struct field *field, duckdb_logical_type type,
                              struct error *err)
{
    if (field->type.id == TYPE_LIST)
        return describe_field(result, field, "element",
                              duck.get_type_id(type) == DUCKDB_TYPE_ARRAY
                                  ? duck.array_type_child_type(type)
                                  : duck.list_type_child_type(type),
                              err);
    if (field->type.id == TYPE_MAP) {
        TRY(describe_field(result, field, "key", duck.map_type_key_type(type), err));
        field->children[0]->required = true;
        return describe_field(result, field, "value", duck.map_type_value_type(type), err);
    }
    bool ok = true;
    for (idx_t i = 0; ok && i < duck.struct_type_child_count(type); i++) {
        char *name = duck.struct_type_child_name(type, i);
        ok = describe_field(result, field, name, duck.struct_type_child_type(type, i), err);
        duck.free(name);
    }
    return ok;
}

static bool check_name(const struct field *parent, const char *name, struct error *err)
{
    size_t depth = 1;
    for (const struct field *above = parent->parent; above; above = above->parent)
        depth++;
    if (depth > SCHEMA_DEPTH_MAX)
        return error_set(err, ERROR_LIMIT, "the result nests over %d levels deep",
                         SCHEMA_DEPTH_MAX);
    if (!*name) {
        error_set(err, ERROR_INVALID, "the fields of \"%.200s\" have no names", parent->name);
        return error_hint(err, "Write the struct as {'x': 1, 'y': 2}.");
    }
    if (!field_find_child(parent, bytes_of(name)))
        return true;
    error_set(err, ERROR_INVALID, "the result has two columns named \"%.200s\"", name);
    return error_hint(err, "Rename one with AS, or write SELECT * REPLACE (... AS name).");
}

/* Destroys `type`. */
static bool describe_field(struct result *result, struct field *parent, const char *name,
                           duckdb_logical_type type, struct error *err)
{
    bool ok = check_name(parent, name, err);
    if (ok) {
        struct field *field = schema_add(result->schema, parent, parent->child_count,
                                         bytes_of(name), natural_type(type));
        while (result->duck_type_count <= (size_t)field->id)
            (void)ARRAY_PUSH(result->duck_types, result->duck_type_count);
        if (!type_is_nested(field->type)) {
            result->duck_types[field->id] = shape_type(shape_make(type, &result->arena));
            return true;
        }
        ok = describe_children(result, field, type, err);
    }
    duck.destroy_logical_type(&type);
    return ok;
}

bool result_describe(struct result *result, struct duck_session *session, const char *sql,
                     struct error *err)
{
    duckdb_prepared_statement prepared = NULL;
    TRY(statement_prepare(session, sql, &prepared, err));
    result->schema = schema_new();
    bool ok = true;
    for (idx_t i = 0; ok && i < duck.prepared_statement_column_count(prepared); i++) {
        const char *name = duck.prepared_statement_column_name(prepared, i);
        ok = describe_field(result, &result->schema->root, name,
                            duck.prepared_statement_column_logical_type(prepared, i), err);
        duck.free((void *)name);
    }
    duck.destroy_prepare(&prepared);
    return ok;
}

void result_free(struct result *result)
{
    schema_free(result->schema);
    free(result->duck_types);
    arena_free(&result->arena);
    *result = (struct result){0};
}

/* ---- New columns ---- */

struct growth {
    struct schema *schema;
    json_t *added;
    struct buffer path;
};

static bool is_own(const struct field *field)
{
    return !field->parent->parent &&
           (strcmp(field->name, COLUMN_KAFKA) == 0 || strcmp(field->name, COLUMN_RAW) == 0 ||
            strcmp(field->name, COLUMN_RESCUED) == 0);
}

static bool refuse_new(const struct field *parent, const struct field *wanted, const char *path,
                       struct error *err)
{
    struct nearest nearest = {.typed = wanted->name};
    for (size_t i = 0; i < parent->child_count; i++)
        nearest_offer(&nearest, parent->children[i]->name);
    error_set(err, ERROR_INVALID, "the table has no column \"%.200s\", and takes no new ones there",
              path);
    if (nearest_is_close(&nearest))
        return error_hint(err, "Did you mean \"%.200s\"?", nearest.best);
    return error_hint(err, "Leave it out, add it with `tarn alter --add`, or set tarn.evolve.");
}

static bool add_missing(struct growth *growth, struct field *parent, const struct field *given,
                        bool may_add, struct error *err)
{
    for (size_t i = 0; i < given->child_count; i++) {
        const struct field *wanted = given->children[i];
        struct field *field = field_find_child(parent, bytes_of(wanted->name));
        if (field) {
            TRY(field->type.id != wanted->type.id ||
                add_missing(growth, field, wanted, may_add && !is_own(field), err));
            continue;
        }
        growth->path.size = 0;
        field_format_path(wanted, &growth->path);
        if (!may_add)
            return refuse_new(parent, wanted, buffer_string(&growth->path), err);
        size_t index = parent->child_count;
        while (index > 0 && is_own(parent->children[index - 1]))
            index--;
        schema_add_copy(growth->schema, parent, index, wanted);
        json_array_append_new(growth->added, json_string(buffer_string(&growth->path)));
    }
    return true;
}

/* The limits and the clashes of names are those of a declaration. */
static bool check_columns(const struct schema *schema, struct error *err)
{
    struct schema *users = schema_copy(schema);
    struct schema *parsed = NULL;
    struct buffer text = {0};
    for (size_t i = users->root.child_count; i-- > 0;)
        if (is_own(users->root.children[i]))
            schema_remove(users->root.children[i]);
    schema_format(users, &text);
    bool ok = schema_parse(buffer_string(&text), &parsed, err) ||
              error_wrap(err, "the table cannot take the result's columns");
    buffer_free(&text);
    schema_free(parsed);
    schema_free(users);
    return ok;
}

bool result_add_columns(const struct result *result, struct schema *schema, bool may_add,
                        json_t *added, struct error *err)
{
    struct growth growth = {.schema = schema, .added = added};
    bool ok = add_missing(&growth, &schema->root, &result->schema->root, may_add, err) &&
              (json_array_size(added) == 0 || check_columns(schema, err));
    buffer_free(&growth.path);
    return ok;
}
