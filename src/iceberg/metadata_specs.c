/* The partition specs in a table's metadata. A field is one transform of one column: it has the
 * same id and name in every spec, and no other field has either. */
#include <assert.h>
#include <stdio.h>

#include "iceberg/metadata_private.h"
#include "iceberg/partition_names.h"

static json_t *specs_of(const struct metadata *metadata)
{
    return json_object_get(metadata->json, "partition-specs");
}

static json_t *fields_of(const struct metadata *metadata, size_t spec_index)
{
    return json_object_get(json_array_get(specs_of(metadata), spec_index), "fields");
}

/* Fills all but the types. */
static bool read_field(const json_t *json, struct partition_field *out, struct error *err)
{
    const char *name = json_text_at(json, "name");
    const char *transform = json_text_at(json, "transform");
    out->source_id = json_id_at(json, "source-id");
    out->field_id = json_id_at(json, "field-id");
    if (json_object_get(json, "source-ids") && out->source_id < 0)
        return error_set(err, ERROR_UNSUPPORTED, "a partition field has several source columns");
    if (!name || !transform || out->source_id < 0 || out->field_id < 0)
        return error_set(err, ERROR_CORRUPT, "a partition field is incomplete");
    snprintf(out->name, sizeof out->name, "%s", name);
    return transform_parse(transform, &out->transform, err);
}

static bool take_source_type(const struct schema *schema, struct partition_field *field)
{
    const struct field *source = schema_find_id(schema, field->source_id);
    if (!source || !transform_accepts(field->transform, source->type))
        return false;
    field->source_type = source->type;
    field->type = transform_result_type(field->transform, source->type);
    return true;
}

/* A column that was dropped is still in some older schema. */
static bool find_types(const struct metadata *metadata, struct partition_field *field,
                       struct error *err)
{
    const json_t *schemas = json_object_get(metadata->json, "schemas");
    bool found = take_source_type(metadata->schema, field);
    for (size_t i = json_array_size(schemas); !found && i > 0; i--) {
        struct schema *old = NULL;
        int32_t id = json_id_at(json_array_get(schemas, i - 1), "schema-id");
        TRY(metadata_find_schema(metadata, id, &old, err));
        found = take_source_type(old, field);
        schema_free(old);
    }
    if (!found && field->transform.id == TRANSFORM_VOID) {
        field->source_type = field->type = (struct type){.id = TYPE_INT};
        return true;
    }
    return found || error_set(err, ERROR_CORRUPT, "partition field \"%s\" has no suitable column",
                              field->name);
}

bool metadata_find_spec(const struct metadata *metadata, int32_t id, struct partition_spec *out,
                        struct error *err)
{
    const json_t *fields = json_object_get(json_find(specs_of(metadata), "spec-id", id), "fields");
    if (!json_is_array(fields))
        return error_set(err, ERROR_NOT_FOUND, "the table has no partition spec %d", id);
    if (json_array_size(fields) > PARTITION_FIELDS_MAX)
        return error_set(err, ERROR_UNSUPPORTED, "partition spec %d has more than %d fields", id,
                         PARTITION_FIELDS_MAX);
    *out = (struct partition_spec){.id = id, .count = json_array_size(fields)};
    for (size_t i = 0; i < out->count; i++) {
        TRY(read_field(json_array_get(fields, i), &out->fields[i], err));
        TRY(find_types(metadata, &out->fields[i], err));
    }
    return true;
}

bool metadata_read_default_spec(struct metadata *metadata, struct error *err)
{
    int32_t id = json_id_at(metadata->json, "default-spec-id");
    if (metadata_find_spec(metadata, id, &metadata->default_spec, err))
        return true;
    metadata->default_spec = (struct partition_spec){.id = id};
    return err->code == ERROR_UNSUPPORTED;
}

const struct partition_spec *metadata_default_spec(const struct metadata *metadata)
{
    return &metadata->default_spec;
}

/* A walk over the fields of all specs, passing over those that tarn cannot read. */
struct field_walk {
    const struct metadata *metadata;
    size_t spec_index;
    size_t field_index;
    json_t *json;
    struct partition_field field;
};

static bool walk_next(struct field_walk *walk)
{
    struct error ignored;
    while (walk->spec_index < json_array_size(specs_of(walk->metadata))) {
        walk->json =
            json_array_get(fields_of(walk->metadata, walk->spec_index), walk->field_index++);
        if (!walk->json) {
            walk->spec_index++;
            walk->field_index = 0;
        } else if (read_field(walk->json, &walk->field, &ignored)) {
            return true;
        }
    }
    return false;
}

static bool table_has_name(const void *metadata, const char *name)
{
    for (struct field_walk walk = {.metadata = metadata}; walk_next(&walk);)
        if (strcasecmp(walk.field.name, name) == 0)
            return true;
    return false;
}

static void rename_field(struct metadata *metadata, struct partition_field field)
{
    partition_name_choose(&field, metadata->schema, table_has_name, metadata);
    json_object_set_new(metadata->json, "partition-specs", json_deep_copy(specs_of(metadata)));
    for (struct field_walk walk = {.metadata = metadata}; walk_next(&walk);)
        if (walk.field.field_id == field.field_id)
            json_object_set_new(walk.json, "name", json_string(field.name));
}

void metadata_rename_partition_fields(struct metadata *metadata)
{
    for (struct field_walk walk = {.metadata = metadata}; walk_next(&walk);)
        if (partition_name_clashes(&walk.field, metadata->schema))
            rename_field(metadata, walk.field);
}

/* Other engines may give one name, and in format 1 one id, to different fields of two specs. */
static bool clashes(const json_t *field, const json_t *chosen)
{
    for (size_t i = 0; i < json_array_size(chosen); i++) {
        const json_t *other = json_array_get(chosen, i);
        if (json_equal(json_object_get(field, "name"), json_object_get(other, "name")) ||
            json_id_at(field, "field-id") == json_id_at(other, "field-id"))
            return true;
    }
    return false;
}

/* The JSON of the table's own such field, or else of a new one, to go after those `chosen`. */
static json_t *intern_field(struct metadata *metadata, struct partition_field field,
                            const json_t *chosen)
{
    for (struct field_walk walk = {.metadata = metadata}; walk_next(&walk);)
        if (walk.field.source_id == field.source_id &&
            transform_equal(walk.field.transform, field.transform) && !clashes(walk.json, chosen))
            return json_incref(walk.json);
    field.field_id = json_id_at(metadata->json, "last-partition-id") + 1;
    json_set_integer(metadata->json, "last-partition-id", field.field_id);
    partition_name_choose(&field, metadata->schema, table_has_name, metadata);
    struct buffer transform = {0};
    transform_format(field.transform, &transform);
    json_t *json = json_pack("{s:s, s:s, s:i, s:i}", "name", field.name, "transform",
                             buffer_string(&transform), "source-id", field.source_id, "field-id",
                             field.field_id);
    buffer_free(&transform);
    return json;
}

int32_t metadata_add_spec(struct metadata *metadata, const struct partition_spec *spec)
{
    metadata_upgrade(metadata, 2);
    for (size_t i = 0; i < json_array_size(specs_of(metadata)); i++) {
        struct partition_spec old;
        struct error ignored;
        int32_t id = json_id_at(json_array_get(specs_of(metadata), i), "spec-id");
        if (metadata_find_spec(metadata, id, &old, &ignored) &&
            partition_spec_equivalent(&old, spec))
            return id;
    }
    int32_t id = json_next_id(specs_of(metadata), "spec-id");
    json_t *fields = json_array();
    json_array_append_new(json_unshare(metadata->json, "partition-specs"),
                          json_pack("{s:i, s:o}", "spec-id", id, "fields", fields));
    for (size_t i = 0; i < spec->count; i++)
        json_array_append_new(fields, intern_field(metadata, spec->fields[i], fields));
    return id;
}

int32_t metadata_set_default_spec(struct metadata *metadata, const struct partition_spec *spec)
{
    metadata_upgrade(metadata, 2);
    if (!partition_spec_equivalent(spec, &metadata->default_spec)) {
        json_set_integer(metadata->json, "default-spec-id", metadata_add_spec(metadata, spec));
        struct error err;
        bool was_read = metadata_read_default_spec(metadata, &err);
        assert(was_read); /* Its columns are in the current schema. */
    }
    return metadata->default_spec.id;
}
