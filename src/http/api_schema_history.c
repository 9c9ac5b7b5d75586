/* GET tables/T/schemas: how a table's columns have changed, newest first. */
#include "http/console.h"
#include "http/table_call.h"
#include "iceberg/json.h"
#include "iceberg/metadata.h"

enum { VERSIONS_MAX = 100 };

struct versions {
    struct call call;
    struct http_request *request;
    const struct topic *topic;
    json_t *answer;
    struct error error;
};

/* What tells a field from its other versions; the fields below it are compared on their own. */
static bool is_retyped(const struct field *before, const struct field *after)
{
    return type_is_nested(after->type) ? before->type.id != after->type.id
                                       : !type_equal(before->type, after->type);
}

static json_t *format(const struct field *field,
                      void (*write)(const struct field *field, struct buffer *out))
{
    struct buffer text = {0};
    write(field, &text);
    json_t *json = json_string(buffer_string(&text));
    buffer_free(&text);
    return json;
}

/* Takes `was`, which may be NULL. */
static void add_change(json_t *changes, const char *change, const struct field *field, json_t *was)
{
    json_array_append_new(changes, json_pack("{s:s, s:o, s:o, s:o*}", "change", change, "column",
                                             format(field, field_format_path), "type",
                                             format(field, field_format_type), "was", was));
}

static const struct field *find_child(const struct field *parent, int32_t id)
{
    for (size_t i = 0; i < parent->child_count; i++)
        if (parent->children[i]->id == id)
            return parent->children[i];
    return NULL;
}

/* A retype that rewrites the column gives it another id, under the same name. */
static const struct field *find_counterpart(const struct field *field, const struct field *among)
{
    const struct field *same = find_child(among, field->id);
    if (same)
        return same;
    const struct field *namesake = field_find_child(among, bytes_of(field->name));
    return namesake && !find_child(field->parent, namesake->id) && is_retyped(namesake, field)
               ? namesake
               : NULL;
}

static void compare(const struct field *before, const struct field *after, json_t *changes)
{
    for (size_t i = 0; i < before->child_count; i++)
        if (!find_counterpart(before->children[i], after))
            add_change(changes, "dropped", before->children[i], NULL);
    for (size_t i = 0; i < after->child_count; i++) {
        const struct field *field = after->children[i];
        const struct field *old = find_counterpart(field, before);
        if (!old) {
            add_change(changes, "added", field, NULL);
            continue;
        }
        if (strcmp(old->name, field->name) != 0)
            add_change(changes, "renamed", field, json_string(old->name));
        if (old->required != field->required)
            add_change(changes, field->required ? "required" : "optional", field, NULL);
        if (is_retyped(old, field))
            add_change(changes, "retyped", field, format(old, field_format_type));
        else
            compare(old, field, changes);
    }
}

/* Iceberg does not date a schema; the first snapshot that the table keeps of it comes nearest. */
static json_t *find_first_use(const struct metadata *metadata, int32_t id)
{
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        if (snapshot.schema_id == id)
            return json_integer(snapshot.timestamp_ms);
    }
    return json_null();
}

static bool list_versions(const struct metadata *metadata, json_t *list, struct error *err)
{
    const json_t *stored = json_object_get(metadata_json(metadata), "schemas");
    size_t count = json_array_size(stored);
    size_t first = count > VERSIONS_MAX ? count - VERSIONS_MAX : 0;
    struct schema *before = schema_new();
    bool ok = true;
    for (size_t i = first ? first - 1 : 0; ok && i < count; i++) {
        int32_t id = json_id_at(json_array_get(stored, i), "schema-id");
        struct schema *schema = NULL;
        ok = metadata_find_schema(metadata, id, &schema, err);
        if (ok && i >= first) {
            json_t *changes = json_array();
            compare(&before->root, &schema->root, changes);
            json_array_insert_new(list, 0,
                                  json_pack("{s:i, s:o, s:o}", "id", id, "first_snapshot_ms",
                                            find_first_use(metadata, id), "changes", changes));
        }
        schema_free(before);
        before = schema;
    }
    schema_free(before);
    return ok;
}

static void read_versions(struct call *call)
{
    struct versions *versions = CONTAINER_OF(call, struct versions, call);
    struct metadata *metadata = NULL;
    if (!catalog_load_metadata(versions->request->services->catalog, versions->topic, &metadata,
                               &versions->error))
        return;
    json_t *list = json_array();
    if (list_versions(metadata, list, &versions->error))
        versions->answer = json_pack("{s:s, s:i, s:O}", "name", versions->topic->name, "current_id",
                                     metadata_schema_id(metadata), "schemas", list);
    json_decref(list);
    metadata_free(metadata);
}

static void reply(struct call *call)
{
    struct versions *versions = CONTAINER_OF(call, struct versions, call);
    if (versions->answer)
        http_reply_json(versions->request, 200, versions->answer);
    else
        request_fail_table(versions->request, &versions->error);
}

void api_list_schemas(struct http_request *request)
{
    struct versions *versions = arena_alloc(&request->arena, 1, sizeof *versions);
    *versions = (struct versions){.request = request, .topic = request_find_table(request)};
    if (versions->topic)
        runtime_call(request->services->runtime, &versions->call, read_versions, reply);
}
