/* The updates of schemas, partition specs and sort orders. */
#include <ctype.h>
#include <inttypes.h>

#include "iceberg/schema_index.h"
#include "iceberg/schema_json.h"
#include "iceberg/type_json.h"
#include "iceberg/update_private.h"

/* How the metadata keeps the definitions of one kind. */
struct kind {
    const char *noun;
    const char *list;
    const char *id_key;
    const char *chosen_key;
};

static const struct kind schemas = {"schema", "schemas", "schema-id", "current-schema-id"};
static const struct kind specs = {"partition spec", "partition-specs", "spec-id",
                                  "default-spec-id"};
static const struct kind orders = {"sort order", "sort-orders", "order-id",
                                   "default-sort-order-id"};

static json_t *chosen_in(const json_t *json, const struct kind *kind)
{
    return json_find(json_object_get(json, kind->list), kind->id_key,
                     json_id_at(json, kind->chosen_key));
}

static int32_t intern(struct updating *updating, const struct kind *kind, json_t *definition)
{
    json_t *list = update_list(updating, kind->list);
    int32_t id = json_next_id(list, kind->id_key);
    if (kind == &orders) /* The format keeps 0 for "unsorted". */
        id = json_array_size(json_object_get(definition, "fields")) == 0 ? 0 : id + !id;
    return metadata_intern(list, kind->id_key, definition, id);
}

static bool choose(struct updating *updating, const struct kind *kind, int32_t id, int32_t last_id)
{
    if (id == -1 && last_id == -1)
        return error_set(updating->err, ERROR_INVALID, "no %s was added before", kind->noun);
    json_set_integer(updating->json, kind->chosen_key, id == -1 ? last_id : id);
    return chosen_in(updating->json, kind) ||
           error_set(updating->err, ERROR_INVALID, "the table has no %s %d", kind->noun, id);
}

static bool raise_last_id(struct updating *updating, const char *name, int64_t id)
{
    if (id <= json_integer_at(updating->json, name, 0))
        return true;
    json_set_integer(updating->json, name, id);
    return id <= METADATA_FIELD_ID_MAX ||
           error_set(updating->err, ERROR_LIMIT, "field id %" PRId64 " is past the limit of %d", id,
                     METADATA_FIELD_ID_MAX);
}

bool update_add_schema(struct updating *updating, const json_t *update)
{
    json_t *schema = NULL;
    TRY(update_take_schema(json_object_get(update, "schema"),
                           metadata_format_version(updating->metadata), &schema, updating->err));
    struct map index = schema_index_make(schema);
    bool ok = raise_last_id(updating, "last-column-id", json_id_at(update, "last-column-id"));
    for (size_t i = 0; ok && i < index.count; i++)
        ok = raise_last_id(updating, "last-column-id", schema_index_at(&index, i)->id);
    updating->last_schema_id = intern(updating, &schemas, schema);
    map_remove(&updating->removed_schemas, MAP_KEY(updating->last_schema_id));
    schema_index_free(&index);
    json_decref(schema);
    return ok;
}

bool update_set_current_schema(struct updating *updating, const json_t *update)
{
    return choose(updating, &schemas, json_id_at(update, "schema-id"), updating->last_schema_id);
}

bool update_remove_schemas(struct updating *updating, const json_t *update)
{
    const json_t *ids = json_object_get(update, "schema-ids");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id = (int32_t)json_integer_value(json_array_get(ids, i));
        map_put(&updating->removed_schemas, MAP_KEY(id), updating);
    }
    return true;
}

/* Gives a known transform its usual spelling. Another must be a plain word, with at most a number
 * in brackets, and not begin like a known one: engines would try to read it as that. */
static bool take_transform(json_t *field, struct error *err)
{
    const char *text = json_text_at(field, "transform");
    struct transform transform;
    if (transform_parse(text, &transform, err)) {
        struct buffer spelling = {0};
        transform_format(transform, &spelling);
        json_object_set_new(field, "transform", json_string(buffer_string(&spelling)));
        buffer_free(&spelling);
        return true;
    }
    bool is_foreign = isalpha((uint8_t)text[0]) &&
                      !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-[]")];
    for (enum transform_id id = TRANSFORM_IDENTITY; id <= TRANSFORM_VOID; id++)
        is_foreign = is_foreign && !strstr(text, transform_name(id));
    return is_foreign || error_set(err, ERROR_INVALID, "\"%.100s\" is not a transform", text);
}

/* Fills `out`, which has an empty list of "fields". */
static bool take_fields(const json_t *given, const struct member *members, json_t *out,
                        struct error *err)
{
    TRY(members_check(given, MEMBERS(MUST("fields", ARRAY)), err));
    const json_t *fields = json_object_get(given, "fields");
    if (json_array_size(fields) > UPDATE_LAYOUT_FIELDS_MAX)
        return error_set(err, ERROR_LIMIT, "there are more than %d fields",
                         UPDATE_LAYOUT_FIELDS_MAX);
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field =
            members_take(json_array_get(fields, i), members, json_object_get(out, "fields"), err);
        TRY(field && take_transform(field, err));
    }
    return true;
}

static bool have_same(const json_t *a, const json_t *b, const char *name)
{
    return json_equal(json_object_get(a, name), json_object_get(b, name));
}

static bool is_void(const json_t *field)
{
    const char *transform = json_text_at(field, "transform");
    return transform && strcmp(transform, "void") == 0;
}

/* The id of the table's own such partition field, or the next one. */
static int32_t find_field_id(struct updating *updating, const json_t *field)
{
    const json_t *list = update_list(updating, specs.list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *fields = json_object_get(json_array_get(list, i), "fields");
        for (size_t j = 0; j < json_array_size(fields); j++)
            if (have_same(json_array_get(fields, j), field, "source-id") &&
                have_same(json_array_get(fields, j), field, "transform"))
                return json_id_at(json_array_get(fields, j), "field-id");
    }
    return json_id_at(updating->json, "last-partition-id") + 1;
}

static bool number_partition_fields(struct updating *updating, const json_t *fields)
{
    struct error *err = updating->err;
    bool is_format_1 = metadata_format_version(updating->metadata) == 1;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        int32_t in_turn = PARTITION_ID_FIRST + (int32_t)i;
        if (!json_object_get(field, "field-id"))
            json_set_integer(field, "field-id",
                             is_format_1 ? in_turn : find_field_id(updating, field));
        int32_t id = json_id_at(field, "field-id");
        if (is_format_1 ? id != in_turn : id < PARTITION_ID_FIRST)
            return error_set(err, ERROR_INVALID, "partition field ids count from %d%s",
                             PARTITION_ID_FIRST, is_format_1 ? ", with no gaps in format 1" : "");
        TRY(raise_last_id(updating, "last-partition-id", id));
        for (size_t j = 0; j < i; j++) {
            const json_t *other = json_array_get(fields, j);
            if (have_same(field, other, "field-id") || have_same(field, other, "name") ||
                (have_same(field, other, "source-id") && have_same(field, other, "transform") &&
                 !is_void(field)))
                return error_set(err, ERROR_INVALID,
                                 "partition field \"%.100s\" repeats another's id, name or value",
                                 json_text_at(field, "name"));
        }
    }
    return true;
}

static bool check_source(const struct kind *kind, const json_t *field,
                         const struct indexed_field *source, struct error *err)
{
    const char *transform = json_text_at(field, "transform");
    if (!transform || (kind == &specs && is_void(field)))
        return true;
    if (!source)
        return error_set(err, ERROR_INVALID, "the %s uses column %d, which the schema lacks",
                         kind->noun, json_id_at(field, "source-id"));
    if (indexed_field_repeats(source))
        return error_set(err, ERROR_INVALID, "the %s uses \"%.100s\", which is in a list or map",
                         kind->noun, source->name);
    return (!indexed_field_is_nested(source) && type_json_transforms(source->type, transform)) ||
           error_set(err, ERROR_INVALID, "the %s takes %.50s of \"%.100s\", whose type is %.50s",
                     kind->noun, transform, source->name, source->type);
}

static bool check_sources(struct updating *updating, const struct kind *kind,
                          const json_t *definition)
{
    struct map index = schema_index_make(chosen_in(updating->json, &schemas));
    const json_t *fields = json_object_get(definition, "fields");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        ok = check_source(kind, field, schema_index_find(&index, json_id_at(field, "source-id")),
                          updating->err);
    }
    schema_index_free(&index);
    return ok;
}

bool update_add_spec(struct updating *updating, const json_t *update)
{
    json_t *spec = json_pack("{s:[]}", "fields");
    bool ok = take_fields(json_object_get(update, "spec"),
                          MEMBERS(MUST("name", NAME), MUST("transform", NAME),
                                  MUST("source-id", ID), MAY("field-id", ID)),
                          spec, updating->err) &&
              number_partition_fields(updating, json_object_get(spec, "fields"));
    size_t count = json_array_size(update_list(updating, specs.list));
    if (ok)
        updating->last_spec_id = intern(updating, &specs, spec);
    ok = ok && (count == json_array_size(update_list(updating, specs.list)) ||
                check_sources(updating, &specs, spec));
    json_decref(spec);
    return ok;
}

bool update_set_default_spec(struct updating *updating, const json_t *update)
{
    return choose(updating, &specs, json_id_at(update, "spec-id"), updating->last_spec_id);
}

bool update_remove_specs(struct updating *updating, const json_t *update)
{
    const json_t *ids = json_object_get(update, "spec-ids");
    for (size_t i = 0; i < json_array_size(ids); i++)
        update_remove_where(updating, specs.list, specs.id_key, json_array_get(ids, i));
    return chosen_in(updating->json, &specs) ||
           error_set(updating->err, ERROR_INVALID, "the default partition spec cannot be removed");
}

static bool check_either(const json_t *field, const char *name, const char *one, const char *other,
                         struct error *err)
{
    const char *text = json_text_at(field, name);
    return strcmp(text, one) == 0 || strcmp(text, other) == 0 ||
           error_set(err, ERROR_INVALID, "\"%s\" must be %s or %s", name, one, other);
}

bool update_add_sort_order(struct updating *updating, const json_t *update)
{
    struct error *err = updating->err;
    json_t *order = json_pack("{s:[]}", "fields");
    const json_t *fields = json_object_get(order, "fields");
    bool ok = take_fields(json_object_get(update, "sort-order"),
                          MEMBERS(MUST("transform", NAME), MUST("source-id", ID),
                                  MUST("direction", TEXT), MUST("null-order", TEXT)),
                          order, err) &&
              check_sources(updating, &orders, order);
    for (size_t i = 0; ok && i < json_array_size(fields); i++)
        ok =
            check_either(json_array_get(fields, i), "direction", "asc", "desc", err) &&
            check_either(json_array_get(fields, i), "null-order", "nulls-first", "nulls-last", err);
    if (ok)
        updating->last_order_id = intern(updating, &orders, order);
    json_decref(order);
    return ok;
}

bool update_set_default_sort_order(struct updating *updating, const json_t *update)
{
    int32_t id = json_id_at(update, "sort-order-id");
    json_t *unsorted = json_pack("{s:[]}", "fields");
    if (id == 0) /* Clients take it for granted. */
        intern(updating, &orders, unsorted);
    json_decref(unsorted);
    return choose(updating, &orders, id, updating->last_order_id);
}

/* A new table that names no spec or order has neither partitions nor sorting. */
static void choose_plain(struct updating *updating, const struct kind *kind)
{
    json_t *plain = json_pack("{s:[]}", "fields");
    if (!chosen_in(updating->json, kind))
        json_set_integer(updating->json, kind->chosen_key, intern(updating, kind, plain));
    json_decref(plain);
}

/* Engines bind even the specs of old files to the current schema as they load a table. */
static bool check_partition_field(const json_t *field, const struct map *index,
                                  const struct schema *schema, struct error *err)
{
    const char *name = json_text_at(field, "name");
    const struct indexed_field *source = schema_index_find(index, json_id_at(field, "source-id"));
    if (!name || !source)
        return true;
    const struct field *namesake = schema_find_path(schema, name);
    struct buffer path = {0};
    if (namesake)
        field_format_path(namesake, &path);
    bool clashes = namesake && namesake->id != source->id && !strcmp(buffer_string(&path), name);
    buffer_free(&path);
    if (clashes)
        return error_set(err, ERROR_INVALID,
                         "a column and a partition field of another column are called \"%.100s\"",
                         name);
    return check_source(&specs, field, source, err);
}

static bool check_all_specs(struct updating *updating, const struct map *index)
{
    struct schema *schema = NULL;
    bool ok = schema_from_any_json(chosen_in(updating->json, &schemas), &schema, updating->err);
    const json_t *list = update_list(updating, specs.list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const json_t *fields = json_object_get(json_array_get(list, i), "fields");
        for (size_t j = 0; ok && j < json_array_size(fields); j++)
            ok = check_partition_field(json_array_get(fields, j), index, schema, updating->err);
    }
    schema_free(schema);
    return ok;
}

static int32_t parent_id_of(const struct indexed_field *field)
{
    return field->parent ? field->parent->id : -1;
}

/* Unless the commit also changes the rows, the files that are there must fit the new schema. */
static bool check_evolution(struct updating *updating, const struct map *index)
{
    if (json_integer_at(updating->json, "current-snapshot-id", -1) == -1 ||
        !have_same(updating->json, updating->before, "current-snapshot-id"))
        return true;
    struct map before = schema_index_make(chosen_in(updating->before, &schemas));
    int version = metadata_format_version(updating->metadata);
    bool ok = true;
    for (size_t i = 0; ok && i < index->count; i++) {
        const struct indexed_field *is = schema_index_at(index, i);
        const struct indexed_field *was = schema_index_find(&before, is->id);
        if (was && parent_id_of(was) != parent_id_of(is))
            ok = error_set(updating->err, ERROR_INVALID,
                           "column \"%.100s\" cannot move into or out of another", is->name);
        else if (was && !type_json_promotes(was->type, is->type, version))
            ok = error_set(updating->err, ERROR_INVALID,
                           "column \"%.100s\" cannot change from %.50s to %.50s while it has files",
                           is->name, was->type, is->type) ||
                 error_hint(updating->err, "`tarn alter --retype` rewrites them.");
    }
    schema_index_free(&before);
    return ok;
}

/* A schema stays if it has the type of a dropped column that a partition spec still uses. */
static void spare_sources(struct updating *updating, const json_t *schema,
                          const struct map *current)
{
    struct map index = schema_index_make(schema);
    int32_t id = json_id_at(schema, "schema-id");
    const json_t *list = update_list(updating, specs.list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *fields = json_object_get(json_array_get(list, i), "fields");
        for (size_t j = 0; j < json_array_size(fields); j++) {
            int32_t source_id = json_id_at(json_array_get(fields, j), "source-id");
            if (!schema_index_find(current, source_id) && schema_index_find(&index, source_id))
                map_remove(&updating->removed_schemas, MAP_KEY(id));
        }
    }
    schema_index_free(&index);
}

static bool remove_schemas(struct updating *updating, const struct map *current)
{
    json_t *list = update_list(updating, schemas.list);
    for (size_t i = json_array_size(list); i-- > 0;) {
        int32_t id = json_id_at(json_array_get(list, i), "schema-id");
        if (!map_get(&updating->removed_schemas, MAP_KEY(id)))
            continue;
        if (id == json_id_at(updating->json, schemas.chosen_key))
            return error_set(updating->err, ERROR_INVALID, "the current schema cannot be removed");
        if (json_find(update_list(updating, "snapshots"), "schema-id", id))
            return error_set(updating->err, ERROR_CONFLICT,
                             "schema %d cannot be removed while a snapshot has it", id);
        spare_sources(updating, json_array_get(list, i), current);
        if (map_get(&updating->removed_schemas, MAP_KEY(id)))
            json_array_remove(list, i);
    }
    return true;
}

/* Only those that the commit added, which come last. */
static bool check_snapshot_schemas(struct updating *updating)
{
    const json_t *snapshots = update_list(updating, "snapshots");
    const json_t *old = json_object_get(updating->before, "snapshots");
    for (size_t i = json_array_size(snapshots); i-- > 0;) {
        const json_t *snapshot = json_array_get(snapshots, i);
        int32_t id = json_id_at(snapshot, "schema-id");
        if (json_find(old, "snapshot-id", json_integer_at(snapshot, "snapshot-id", -1)))
            break;
        if (id != -1 && !json_find(update_list(updating, schemas.list), "schema-id", id))
            return error_set(updating->err, ERROR_INVALID,
                             "a snapshot has schema %d, which the table lacks", id);
    }
    return true;
}

bool update_finish_layout(struct updating *updating)
{
    const json_t *schema = chosen_in(updating->json, &schemas);
    if (!schema)
        return error_set(updating->err, ERROR_INVALID, "the table has no current schema");
    choose_plain(updating, &specs);
    choose_plain(updating, &orders);
    bool is_changed = false;
    for (const struct kind *const *kind = (const struct kind *[]){&schemas, &specs, &orders, NULL};
         *kind; kind++)
        is_changed |= !have_same(updating->json, updating->before, (*kind)->chosen_key) ||
                      !have_same(updating->json, updating->before, (*kind)->list);
    struct map index = schema_index_make(schema);
    bool ok =
        remove_schemas(updating, &index) && check_snapshot_schemas(updating) &&
        (!is_changed || (check_sources(updating, &specs, chosen_in(updating->json, &specs)) &&
                         check_sources(updating, &orders, chosen_in(updating->json, &orders)) &&
                         check_evolution(updating, &index) && check_all_specs(updating, &index)));
    schema_index_free(&index);
    return ok;
}
