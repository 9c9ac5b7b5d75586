/* A table's metadata: its files, schemas and properties. */
#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/metadata_private.h"
#include "iceberg/metadata_text.h"
#include "iceberg/schema_json.h"

void metadata_random_uuid(struct io *io, char out[UUID_TEXT_BYTES])
{
    uint8_t uuid[UUID_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, out);
}

/* Adds the members that the format lets a writer leave out, so that no other code has to. */
static bool complete(json_t *json, struct error *err)
{
    static const struct {
        const char *name;
        json_type type;
    } members[] = {
        {"properties", JSON_OBJECT},  {"refs", JSON_OBJECT},        {"snapshots", JSON_ARRAY},
        {"snapshot-log", JSON_ARRAY}, {"metadata-log", JSON_ARRAY},
    };
    for (size_t i = 0; i < ARRAY_COUNT(members); i++) {
        const json_t *member = json_object_get(json, members[i].name);
        if (!member || json_is_null(member))
            json_object_set_new(json, members[i].name,
                                members[i].type == JSON_ARRAY ? json_array() : json_object());
        else if (json_typeof(member) != members[i].type)
            return error_set(err, ERROR_CORRUPT, "\"%s\" has the wrong type", members[i].name);
    }
    int64_t head = json_integer_at(json, "current-snapshot-id", -1);
    if (head != -1 && !json_object_get(json_object_get(json, "refs"), "main"))
        json_object_set_new(
            json_unshare(json, "refs"), "main",
            json_pack("{s:s, s:I}", "type", "branch", "snapshot-id", (json_int_t)head));
    return true;
}

struct metadata *metadata_begin(struct io *io, const char *location, int64_t now_ms)
{
    char uuid[UUID_TEXT_BYTES];
    metadata_random_uuid(io, uuid);
    struct metadata *metadata = mem_zalloc(1, sizeof *metadata);
    metadata->json =
        json_pack("{s:i, s:s, s:s, s:i, s:I, s:i, s:i, s:[], s:i, s:[], s:i, s:i, s:[], s:i}",
                  "format-version", FORMAT_VERSION_MIN, "table-uuid", uuid, "location", location,
                  "last-sequence-number", 0, "last-updated-ms", (json_int_t)now_ms,
                  "last-column-id", 0, "current-schema-id", 0, "schemas", "default-spec-id", 0,
                  "partition-specs", "last-partition-id", PARTITION_ID_FIRST - 1,
                  "default-sort-order-id", 0, "sort-orders", "current-snapshot-id", -1);
    struct error err;
    bool is_whole = metadata->json && complete(metadata->json, &err);
    assert(is_whole);
    return metadata;
}

struct metadata *metadata_create(struct io *io, const char *location, const struct schema *schema,
                                 const struct partition_spec *spec, const json_t *properties,
                                 int64_t now_ms)
{
    struct metadata *metadata = metadata_begin(io, location, now_ms);
    metadata_upgrade(metadata, 2);
    json_array_append_new(json_object_get(metadata->json, "partition-specs"),
                          json_pack("{s:i, s:[]}", "spec-id", 0, "fields"));
    json_array_append_new(json_object_get(metadata->json, "sort-orders"),
                          json_pack("{s:i, s:[]}", "order-id", 0, "fields"));
    if (properties)
        metadata_set_properties(metadata, properties);
    metadata_set_schema(metadata, schema);
    if (spec)
        metadata_set_default_spec(metadata, spec);
    return metadata;
}

static bool check_members(const json_t *json, struct error *err)
{
    static const char *const texts[] = {"table-uuid", "location"};
    static const char *const counts[] = {"last-sequence-number", "last-updated-ms"};
    static const char *const ids[] = {"format-version", "last-column-id", "current-schema-id",
                                      "default-spec-id", "last-partition-id"};
    int32_t version = json_id_at(json, "format-version");
    if (version == 0 || version > FORMAT_VERSION_MAX)
        return error_set(err, ERROR_UNSUPPORTED,
                         "it has format version %d, and tarn reads only %d to %d", version,
                         FORMAT_VERSION_MIN, FORMAT_VERSION_MAX);
    const char *missing = NULL;
    if (version >= 3 && (uint64_t)json_integer_at(json, "next-row-id", -1) > INT64_MAX / 2)
        missing = "next-row-id";
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        if (!json_text_at(json, texts[i]))
            missing = texts[i];
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        if ((uint64_t)json_integer_at(json, counts[i], -1) > INT64_MAX / 2)
            missing = counts[i];
    for (size_t i = 0; i < ARRAY_COUNT(ids); i++)
        if (json_id_at(json, ids[i]) < 0)
            missing = ids[i];
    return !missing || error_set(err, ERROR_CORRUPT, "it lacks a valid \"%s\"", missing);
}

json_t *metadata_schema_json(const struct metadata *metadata)
{
    return json_find(json_object_get(metadata->json, "schemas"), "schema-id",
                     metadata_schema_id(metadata));
}

static void take_last_column_id(const struct metadata *metadata, struct schema *schema)
{
    int32_t last_id = json_id_at(metadata->json, "last-column-id");
    if (schema->last_field_id < last_id)
        schema->last_field_id = last_id;
}

bool metadata_read(struct metadata *metadata, struct error *err)
{
    struct schema *schema = NULL;
    metadata_complete_format_1(metadata->json);
    TRY(check_members(metadata->json, err));
    TRY(complete(metadata->json, err));
    TRY(schema_from_any_json(metadata_schema_json(metadata), &schema, err) ||
        error_wrap(err, "the current schema"));
    take_last_column_id(metadata, schema);
    schema_free(metadata->schema);
    metadata->schema = schema;
    TRY(metadata_read_default_spec(metadata, err));
    metadata_mirror_format_1(metadata->json);
    return metadata_check_snapshots(metadata, err);
}

static bool read_json(struct metadata *metadata, struct bytes text, struct error *err)
{
    json_error_t fault;
    metadata->json = json_loadb(text.size ? (const char *)text.data : "", text.size, 0, &fault);
    if (!metadata->json)
        return error_set(err, ERROR_CORRUPT, "it is not JSON: %s", fault.text);
    metadata->file_updated_ms = metadata_updated_ms(metadata);
    return metadata_read(metadata, err);
}

bool metadata_parse(struct bytes text, const char *uri, struct metadata **out, struct error *err)
{
    struct metadata *metadata = mem_zalloc(1, sizeof *metadata);
    metadata->file = mem_strdup(uri);
    if (read_json(metadata, text, err)) {
        *out = metadata;
        return true;
    }
    metadata_free(metadata);
    if (err->code != ERROR_UNSUPPORTED)
        err->code = ERROR_CORRUPT;
    return error_wrap(err, "table metadata \"%s\"", uri);
}

bool metadata_load(struct store *store, const char *uri, struct metadata **out, struct error *err)
{
    struct buffer text = {0};
    bool ok = metadata_read_text(store, uri, &text, err) &&
              metadata_parse(buffer_bytes(&text), uri, out, err);
    buffer_free(&text);
    return ok;
}

struct metadata *metadata_copy(const struct metadata *metadata)
{
    struct metadata *copy = mem_alloc(sizeof *copy);
    *copy = *metadata;
    copy->json = json_copy(metadata->json);
    copy->file = metadata->file ? mem_strdup(metadata->file) : NULL;
    copy->schema = schema_copy(metadata->schema);
    return copy;
}

void metadata_free(struct metadata *metadata)
{
    if (!metadata)
        return;
    json_decref(metadata->json);
    free(metadata->file);
    schema_free(metadata->schema);
    free(metadata);
}

int metadata_format_version(const struct metadata *metadata)
{
    return json_id_at(metadata->json, "format-version");
}

void metadata_upgrade(struct metadata *metadata, int version)
{
    assert(version <= FORMAT_VERSION_MAX);
    if (version <= metadata_format_version(metadata))
        return;
    json_set_integer(metadata->json, "format-version", version);
    json_object_del(metadata->json, "schema");
    json_object_del(metadata->json, "partition-spec");
    if (version >= 3)
        json_set_integer(metadata->json, "next-row-id", 0);
}

void metadata_format(const struct metadata *metadata, struct buffer *out)
{
    json_format(metadata->json, out);
}

int64_t metadata_stamp(struct metadata *metadata, int64_t now_ms)
{
    if (now_ms > metadata_updated_ms(metadata))
        json_set_integer(metadata->json, "last-updated-ms", now_ms);
    return metadata_updated_ms(metadata);
}

/* The log of a table that was registered or moved may name any file. */
static bool is_in_folder(const struct metadata *metadata, const char *file)
{
    char *folder = mem_printf("%s/metadata/", metadata_location(metadata));
    bool is_inside =
        strncmp(file, folder, strlen(folder)) == 0 && !strchr(file + strlen(folder), '/');
    free(folder);
    return is_inside;
}

static void log_previous_file(struct metadata *metadata, struct object_list *obsolete)
{
    int64_t kept = count_parse(metadata_property(metadata, "write.metadata.previous-versions-max"),
                               METADATA_LOG_DEFAULT);
    const char *deletes = metadata_property(metadata, "write.metadata.delete-after-commit.enabled");
    json_t *log = json_unshare(metadata->json, "metadata-log");
    json_array_append_new(log, json_pack("{s:I, s:s}", "timestamp-ms",
                                         (json_int_t)metadata->file_updated_ms, "metadata-file",
                                         metadata->file));
    /* The file just replaced always stays: a reader may have been told of it a moment ago. */
    while (json_array_size(log) > (size_t)(kept ? kept : 1)) {
        const char *file = json_text_at(json_array_get(log, 0), "metadata-file");
        if (obsolete && file && is_in_folder(metadata, file) &&
            !(deletes && strcasecmp(deletes, "false") == 0))
            object_list_add(obsolete, file, 0);
        json_array_remove(log, 0);
    }
}

/* Files are named "<number>-<uuid>.metadata.json", so that the newest sorts last. */
static char *next_file(const struct metadata *metadata, struct io *io)
{
    const char *slash = metadata->file ? strrchr(metadata->file, '/') : NULL;
    unsigned long number = slash ? strtoul(slash + 1, NULL, 10) + 1 : 0;
    char uuid[UUID_TEXT_BYTES];
    metadata_random_uuid(io, uuid);
    return mem_printf("%s/metadata/%05lu-%s.metadata.json", metadata_location(metadata), number,
                      uuid);
}

bool metadata_write(struct metadata *metadata, struct store *store, int64_t now_ms,
                    struct object_list *written, struct object_list *obsolete, struct error *err)
{
    char *file = next_file(metadata, store_io(store));
    if (metadata->file)
        log_previous_file(metadata, obsolete);
    free(metadata->file);
    metadata->file = file;
    metadata->file_updated_ms = metadata_stamp(metadata, now_ms);
    metadata_mirror_format_1(metadata->json);
    struct buffer text = {0};
    metadata_format(metadata, &text);
    metadata_seal(&text);
    if (written)
        object_list_add(written, file, text.size);
    bool ok = text.size <= METADATA_BYTES_MAX
                  ? store_put(store, file, buffer_bytes(&text), STORE_DURABLE, err)
                  : error_set(err, ERROR_LIMIT,
                              "the table's metadata would pass %d MiB: expire some snapshots",
                              METADATA_BYTES_MAX >> 20);
    buffer_free(&text);
    return ok;
}

const char *metadata_file(const struct metadata *metadata)
{
    return metadata->file;
}

const char *metadata_location(const struct metadata *metadata)
{
    return json_text_at(metadata->json, "location");
}

void metadata_set_location(struct metadata *metadata, const char *location)
{
    size_t size = strlen(location);
    while (size > 1 && location[size - 1] == '/')
        size--;
    json_object_set_new(metadata->json, "location", json_stringn(location, size));
}

const char *metadata_uuid(const struct metadata *metadata)
{
    return json_text_at(metadata->json, "table-uuid");
}

int64_t metadata_updated_ms(const struct metadata *metadata)
{
    return json_integer_at(metadata->json, "last-updated-ms", 0);
}

const json_t *metadata_json(const struct metadata *metadata)
{
    return metadata->json;
}

const struct schema *metadata_schema(const struct metadata *metadata)
{
    return metadata->schema;
}

int32_t metadata_schema_id(const struct metadata *metadata)
{
    return json_id_at(metadata->json, "current-schema-id");
}

bool metadata_find_schema(const struct metadata *metadata, int32_t id, struct schema **out,
                          struct error *err)
{
    const json_t *json = json_find(json_object_get(metadata->json, "schemas"), "schema-id", id);
    if (!json)
        return error_set(err, ERROR_NOT_FOUND, "the table has no schema %d", id);
    TRY(schema_from_json(json, out, err));
    take_last_column_id(metadata, *out);
    return true;
}

int32_t metadata_intern(json_t *list, const char *id_key, json_t *definition, int32_t new_id)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *old = json_array_get(list, i);
        if (json_lists_equal(old, definition, "fields") &&
            json_lists_equal(old, definition, "identifier-field-ids"))
            return json_id_at(old, id_key);
    }
    json_set_integer(definition, id_key, new_id);
    json_array_append(list, definition);
    return new_id;
}

static int32_t add_schema(struct metadata *metadata, const struct schema *schema)
{
    json_t *schemas = json_unshare(metadata->json, "schemas");
    json_t *json = schema_to_json(schema, 0);
    schema_json_carry(metadata_schema_json(metadata), json);
    int32_t id = metadata_intern(schemas, "schema-id", json, json_next_id(schemas, "schema-id"));
    json_decref(json);
    return id;
}

void metadata_set_schema(struct metadata *metadata, const struct schema *schema)
{
    struct schema *previous = metadata->schema; /* which `schema` may be */
    metadata->schema = schema_copy(schema);
    take_last_column_id(metadata, metadata->schema);
    json_set_integer(metadata->json, "last-column-id", metadata->schema->last_field_id);
    if (!previous || !schema_equal(previous, schema)) {
        json_set_integer(metadata->json, "current-schema-id", add_schema(metadata, schema));
        metadata_rename_partition_fields(metadata);
        struct error err;
        bool was_read = metadata_read_default_spec(metadata, &err);
        assert(was_read); /* It was before, and old schemas stay. */
    }
    schema_free(previous);
}

const json_t *metadata_properties(const struct metadata *metadata)
{
    return json_object_get(metadata->json, "properties");
}

const char *metadata_property(const struct metadata *metadata, const char *name)
{
    return json_text_at(metadata_properties(metadata), name);
}

void metadata_set_property(struct metadata *metadata, const char *name, const char *value)
{
    json_t *properties = json_unshare(metadata->json, "properties");
    if (value)
        json_object_set_new(properties, name, json_string(value));
    else
        json_object_del(properties, name);
}

void metadata_set_extension(struct metadata *metadata, const char *name, const json_t *value)
{
    if (value)
        json_object_set(metadata->json, name, (json_t *)value);
    else
        json_object_del(metadata->json, name);
}

void metadata_set_ref(struct metadata *metadata, const char *name, const json_t *ref)
{
    json_object_set(json_unshare(metadata->json, "refs"), name, (json_t *)ref);
}

void metadata_set_properties(struct metadata *metadata, const json_t *properties)
{
    json_object_set_new(metadata->json, "properties", json_deep_copy(properties));
}
