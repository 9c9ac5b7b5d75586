#include "sql/absent.h"

#include <inttypes.h>
#include <stdio.h>

#include "sql/layout.h"

static void find_defaults(const json_t *type, struct map *out)
{
    static const char *const slots[] = {"element", "key", "value"};
    if (!json_is_object(type))
        return;
    for (size_t i = 0; i < ARRAY_COUNT(slots); i++)
        find_defaults(json_object_get(type, slots[i]), out);
    const json_t *fields = json_object_get(type, "fields");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        int32_t id = (int32_t)json_integer_value(json_object_get(field, "id"));
        json_t *value = json_object_get(field, "initial-default");
        if (value && !json_is_null(value))
            map_put(out, MAP_KEY(id), value);
        find_defaults(json_object_get(field, "type"), out);
    }
}

void absent_find_defaults(const struct metadata *metadata, struct map *out)
{
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    for (size_t i = 0; i < json_array_size(schemas); i++)
        find_defaults(json_array_get(schemas, i), out);
}

/* ---- Defaults, which are in Iceberg's JSON form ---- */

static void format_default(const struct field *field, const json_t *value,
                           const struct map *defaults, struct buffer *sql);

static void format_default_list(const struct field *element, const json_t *values,
                                const struct map *defaults, struct buffer *sql)
{
    buffer_byte(sql, '[');
    for (size_t i = 0; i < json_array_size(values); i++) {
        buffer_text(sql, i ? ", " : "");
        format_default(element, json_array_get(values, i), defaults, sql);
    }
    buffer_byte(sql, ']');
}

/* A member that the struct's default leaves out has its own. */
static void format_default_struct(const struct field *field, const json_t *members,
                                  const struct map *defaults, struct buffer *sql)
{
    buffer_text(sql, "struct_pack(");
    for (size_t i = 0; i < field->child_count; i++) {
        const struct field *child = field->children[i];
        char id[16];
        snprintf(id, sizeof id, "%d", child->id);
        const json_t *value = json_object_get(members, id);
        buffer_text(sql, i ? ", " : "");
        layout_format_name(child, sql);
        buffer_text(sql, " := ");
        format_default(child, value ? value : map_get(defaults, MAP_KEY(child->id)), defaults, sql);
    }
    buffer_byte(sql, ')');
}

static void format_default(const struct field *field, const json_t *value,
                           const struct map *defaults, struct buffer *sql)
{
    enum type_id type = field->type.id;
    if (!value || json_is_null(value)) {
        buffer_text(sql, "NULL");
    } else if (type == TYPE_STRUCT) {
        format_default_struct(field, value, defaults, sql);
    } else if (type == TYPE_LIST) {
        format_default_list(field->children[0], value, defaults, sql);
    } else if (type == TYPE_MAP) {
        buffer_text(sql, "map(");
        format_default_list(field->children[0], json_object_get(value, "keys"), defaults, sql);
        buffer_text(sql, ", ");
        format_default_list(field->children[1], json_object_get(value, "values"), defaults, sql);
        buffer_byte(sql, ')');
    } else if (json_is_string(value)) {
        buffer_text(sql, type == TYPE_BINARY || type == TYPE_FIXED ? "unhex(" : "(");
        duck_quote_string(sql, json_string_value(value));
        buffer_byte(sql, ')');
    } else if (json_is_integer(value)) {
        buffer_printf(sql, "'%" PRId64 "'", (int64_t)json_integer_value(value));
    } else if (json_is_real(value)) {
        buffer_printf(sql, "'%.17g'", json_real_value(value));
    } else {
        buffer_text(sql, json_is_true(value) ? "true" : "false");
    }
    buffer_text(sql, "::");
    layout_format_type(field, sql);
}

/* ---- Partition values ---- */

static void format_hex(const char *before, struct bytes bytes, const char *after,
                       struct buffer *sql)
{
    buffer_text(sql, before);
    for (size_t i = 0; i < bytes.size; i++)
        buffer_printf(sql, "%02x", bytes.data[i]);
    buffer_text(sql, after);
}

static void format_decimal(int128 unscaled, unsigned scale, struct buffer *sql)
{
    char digits[2 * DECIMAL_PRECISION_MAX];
    size_t count = 0;
    uint128 rest = unscaled < 0 ? -(uint128)unscaled : (uint128)unscaled;
    for (; rest > 0 || count <= scale; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    buffer_text(sql, unscaled < 0 ? "'-" : "'");
    while (count-- > 0)
        buffer_printf(sql, "%c%s", digits[count], count == scale && scale > 0 ? "." : "");
    buffer_byte(sql, '\'');
}

static void format_value(struct type type, struct value value, struct buffer *sql)
{
    switch (type.id) {
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        buffer_printf(sql, "'%.17g'", value.real);
        break;
    case TYPE_DECIMAL:
        format_decimal(value.unscaled, type.scale, sql);
        break;
    case TYPE_DATE:
        buffer_printf(sql, "(DATE '1970-01-01' + '%" PRId64 "'::INTEGER)", value.integer);
        break;
    case TYPE_TIME:
        buffer_printf(sql, "(TIME '00:00' + to_microseconds(%" PRId64 "))", value.integer);
        break;
    case TYPE_TIMESTAMP:
        buffer_printf(sql, "make_timestamp(%" PRId64 ")", value.integer);
        break;
    case TYPE_TIMESTAMPTZ:
        buffer_printf(sql, "make_timestamptz(%" PRId64 ")", value.integer);
        break;
    case TYPE_STRING:
        format_hex("decode(unhex('", value.bytes, "'))", sql);
        break;
    case TYPE_UUID:
        format_hex("'", value.bytes, "'", sql);
        break;
    case TYPE_FIXED:
    case TYPE_BINARY:
        format_hex("unhex('", value.bytes, "')", sql);
        break;
    default:
        buffer_printf(sql, "'%" PRId64 "'", value.integer);
    }
}

/* The field of the file's spec that is the identity of `field`, or NULL. */
static const struct partition_field *find_identity(const struct source_file *file,
                                                   const struct field *field)
{
    const struct partition_spec *spec = file->partition->spec;
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].source_id == field->id &&
            spec->fields[i].transform.id == TRANSFORM_IDENTITY)
            return &spec->fields[i];
    return NULL;
}

static void format_for_file(const struct field *field, const struct map *defaults,
                            const struct source_file *file, struct buffer *sql)
{
    const struct partition_field *identity = file ? find_identity(file, field) : NULL;
    if (!identity) {
        format_default(field, map_get(defaults, MAP_KEY(field->id)), defaults, sql);
        return;
    }
    struct value values[PARTITION_FIELDS_MAX];
    partition_key_values(file->partition->spec, file->partition->key, values);
    struct value value = values[identity - file->partition->spec->fields];
    if (value.is_null)
        buffer_text(sql, "NULL");
    else
        format_value(identity->type, value, sql);
    buffer_text(sql, "::");
    layout_format_type(field, sql);
}

void absent_format(const struct field *field, const struct map *defaults,
                   struct source_file *const *files, size_t count, struct buffer *sql)
{
    bool varies = false;
    for (size_t i = 0; i < count && !varies; i++)
        varies = find_identity(files[i], field) != NULL;
    if (!varies) {
        format_for_file(field, defaults, NULL, sql);
        return;
    }
    buffer_text(sql, "([");
    for (size_t i = 0; i < count; i++) {
        buffer_text(sql, i ? ", " : "");
        format_for_file(field, defaults, files[i], sql);
    }
    buffer_text(sql, "])[file_index::BIGINT + 1]");
}
