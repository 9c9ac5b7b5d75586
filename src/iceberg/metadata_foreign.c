/* What other engines put in a table's metadata, and tarn does not. */
#include "iceberg/metadata_private.h"
#include "iceberg/schema_index.h"
#include "iceberg/type_json.h"

#define USE_ANOTHER "Use another engine for this table, or change that through the catalog."

/* ---- Format 1 ---- */

static void add_if_missing(json_t *json, const char *name, json_t *value)
{
    if (value && !json_object_get(json, name))
        json_object_set(json, name, value);
    json_decref(value);
}

/* Numbers the fields that have no id by their place, and gives the highest id. */
static int32_t number_partition_fields(json_t *specs)
{
    int32_t last_id = PARTITION_ID_FIRST - 1;
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *fields = json_object_get(json_array_get(specs, i), "fields");
        for (size_t j = 0; j < json_array_size(fields); j++) {
            json_t *field = json_array_get(fields, j);
            add_if_missing(field, "field-id", json_integer(PARTITION_ID_FIRST + (json_int_t)j));
            if (json_id_at(field, "field-id") > last_id)
                last_id = json_id_at(field, "field-id");
        }
    }
    return last_id;
}

void metadata_complete_format_1(json_t *json)
{
    if (json_id_at(json, "format-version") != 1)
        return;
    json_t *schema = json_object_get(json, "schema");
    if (schema && !json_object_get(json, "schemas")) {
        add_if_missing(schema, "schema-id", json_integer(0));
        json_object_set_new(json, "schemas", json_pack("[O]", schema));
        json_set_integer(json, "current-schema-id", json_id_at(schema, "schema-id"));
    }
    json_t *fields = json_object_get(json, "partition-spec");
    if (fields && !json_object_get(json, "partition-specs")) {
        json_object_set_new(json, "partition-specs",
                            json_pack("[{s:i, s:O}]", "spec-id", 0, "fields", fields));
        json_set_integer(json, "default-spec-id", 0);
    }
    add_if_missing(json, "last-partition-id",
                   json_integer(number_partition_fields(json_object_get(json, "partition-specs"))));
    add_if_missing(json, "sort-orders", json_pack("[{s:i, s:[]}]", "order-id", 0, "fields"));
    add_if_missing(json, "default-sort-order-id", json_integer(0));
    add_if_missing(json, "last-sequence-number", json_integer(0));
}

void metadata_mirror_format_1(json_t *json)
{
    if (json_id_at(json, "format-version") != 1)
        return;
    const json_t *spec = json_find(json_object_get(json, "partition-specs"), "spec-id",
                                   json_id_at(json, "default-spec-id"));
    json_object_set(json, "partition-spec", json_object_get(spec, "fields"));
    json_object_set(json, "schema",
                    json_find(json_object_get(json, "schemas"), "schema-id",
                              json_id_at(json, "current-schema-id")));
}

/* ---- Columns and specs ---- */

/* These complete "column ... has", or give NULL. */

static const char *bar_to_reading(const struct indexed_field *field, struct buffer *text)
{
    if (!type_json_is_foreign(field->type))
        return NULL;
    buffer_printf(text, "type %.100s", field->type);
    return buffer_string(text);
}

static bool has_member(const json_t *json, const char *name)
{
    return json_object_get(json, name) && !json_is_null(json_object_get(json, name));
}

static const char *bar_to_writing(const struct indexed_field *field, struct buffer *text)
{
    const json_t *fields =
        json_object_get(json_object_get(field->owner, field->type_key), "fields");
    if (has_member(field->owner, "initial-default") || has_member(field->owner, "write-default"))
        return "a default value";
    if (fields && json_array_size(fields) == 0)
        return "a struct with no fields";
    if (strcmp(field->type_key, "key") == 0 && indexed_field_is_nested(field))
        return "map keys that are not primitive";
    return field->id == 0 ? "the field id 0" : bar_to_reading(field, text);
}

static bool check_columns(const struct metadata *metadata, const char *verb,
                          const char *(*find_bar)(const struct indexed_field *, struct buffer *),
                          struct error *err)
{
    struct map index = schema_index_make(metadata_schema_json(metadata));
    struct buffer text = {0};
    struct buffer path = {0};
    const char *bar = NULL;
    for (size_t i = 0; !bar && i < index.count; i++) {
        bar = find_bar(schema_index_at(&index, i), &text);
        if (bar)
            error_format(err, ERROR_UNSUPPORTED, "column \"%.200s\" has %s, which tarn cannot %s",
                         indexed_field_path(schema_index_at(&index, i), &path), bar, verb);
    }
    buffer_free(&path);
    buffer_free(&text);
    schema_index_free(&index);
    return !bar || error_hint(err, USE_ANOTHER);
}

bool metadata_check_readable(const struct metadata *metadata, struct error *err)
{
    return check_columns(metadata, "read", bar_to_reading, err);
}

bool metadata_check_writable(const struct metadata *metadata, struct error *err)
{
    struct partition_spec spec;
    TRY(check_columns(metadata, "write", bar_to_writing, err));
    if (metadata->schema->last_field_id > METADATA_FIELD_ID_MAX)
        return error_set(err, ERROR_UNSUPPORTED, "tarn cannot write a table with field ids past %d",
                         METADATA_FIELD_ID_MAX);
    return metadata_find_spec(metadata, metadata->default_spec.id, &spec, err) ||
           error_wrap(err, "tarn cannot write the table's partitions") ||
           error_hint(err, USE_ANOTHER);
}
