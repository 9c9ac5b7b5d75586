#include "iceberg/tail.h"

#include <stdlib.h>

#include "iceberg/append_private.h"
#include "iceberg/metadata_private.h"

static size_t first_recent(const json_t *array)
{
    size_t count = json_array_size(array);
    return count > TAIL_SNAPSHOTS_MAX ? count - TAIL_SNAPSHOTS_MAX : 0;
}

/* Appends the item of `all` whose `name` is `id` to `kept`, unless either already has it. */
static void keep(json_t *kept, const json_t *all, const char *name, int64_t id,
                 const json_t *also_kept)
{
    if (!json_find(kept, name, id) && !json_find(also_kept, name, id))
        json_array_append(kept, json_find(all, name, id));
}

static void trim_snapshots(json_t *json)
{
    const json_t *all = json_object_get(json, "snapshots");
    json_t *recent = json_array();
    for (size_t i = first_recent(all); i < json_array_size(all); i++)
        json_array_append(recent, json_array_get(all, i));
    json_t *kept = json_array();
    const char *name;
    const json_t *ref;
    json_object_foreach(json_object_get(json, "refs"), name, ref)
        keep(kept, all, "snapshot-id", json_integer_at(ref, "snapshot-id", -1), recent);
    keep(kept, all, "snapshot-id", json_integer_at(json, "current-snapshot-id", -1), recent);
    json_array_extend(kept, recent);
    json_decref(recent);
    json_object_set_new(json, "snapshots", kept);
}

/* A log with a gap would send time travel to the wrong snapshot, so only an unbroken end stays. */
static void trim_snapshot_log(json_t *json)
{
    const json_t *snapshots = json_object_get(json, "snapshots");
    const json_t *log = json_object_get(json, "snapshot-log");
    json_t *kept = json_array();
    for (size_t i = first_recent(log); i < json_array_size(log); i++) {
        json_t *entry = json_array_get(log, i);
        if (json_find(snapshots, "snapshot-id", json_integer_at(entry, "snapshot-id", -1)))
            json_array_append(kept, entry);
        else
            json_array_clear(kept);
    }
    json_object_set_new(json, "snapshot-log", kept);
}

/* Whether some partition field's column is only in older schemas. */
static bool needs_old_schemas(const struct metadata *metadata)
{
    const json_t *specs = json_object_get(metadata->json, "partition-specs");
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *fields = json_object_get(json_array_get(specs, i), "fields");
        for (size_t j = 0; j < json_array_size(fields); j++)
            if (!schema_find_id(metadata->schema,
                                json_id_at(json_array_get(fields, j), "source-id")))
                return true;
    }
    return false;
}

static void trim_schemas(json_t *json)
{
    const json_t *all = json_object_get(json, "schemas");
    const json_t *snapshots = json_object_get(json, "snapshots");
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        keep(kept, all, "schema-id", json_id_at(json_array_get(snapshots, i), "schema-id"), NULL);
    keep(kept, all, "schema-id", json_id_at(json, "current-schema-id"), NULL);
    json_object_set_new(json, "schemas", kept);
}

static struct metadata *shorten(const struct tail_request *request)
{
    struct metadata *metadata = metadata_copy(request->committed);
    if (request->schema)
        metadata_set_schema(metadata, request->schema);
    trim_snapshots(metadata->json);
    trim_snapshot_log(metadata->json);
    if (!needs_old_schemas(metadata))
        trim_schemas(metadata->json);
    json_object_set_new(metadata->json, "metadata-log", json_array());
    return metadata;
}

static int32_t add_unpartitioned_spec(struct metadata *metadata)
{
    static const struct partition_spec unpartitioned;
    return metadata_add_spec(metadata, &unpartitioned);
}

int32_t tail_spec_id(const struct metadata *committed)
{
    struct metadata *metadata = metadata_copy(committed);
    int32_t id = add_unpartitioned_spec(metadata);
    metadata_free(metadata);
    return id;
}

static bool add_files(struct metadata *metadata, struct store *store,
                      const struct tail_request *request, struct object_list *written,
                      struct error *err)
{
    int32_t spec_id = add_unpartitioned_spec(metadata);
    struct data_file *files = mem_zalloc(request->file_count, sizeof *files);
    for (size_t i = 0; i < request->file_count; i++) {
        files[i] = request->files[i];
        if (files[i].content != FILE_DATA)
            continue;
        files[i].spec_id = spec_id;
        files[i].partition = (struct bytes){0};
    }
    struct append append = {
        .files = files,
        .file_count = request->file_count,
        .now_ms = metadata_updated_ms(metadata),
        .removals = request->removals,
        .removal_count = request->removal_count,
        .removes_all = request->removes_all,
    };
    struct append_options options = {
        .folder = request->folder,
        .durability = STORE_VOLATILE,
        .target_bytes = MANIFEST_TARGET_BYTES_DEFAULT,
    };
    bool ok = append_snapshot(metadata, store, &append, &options, written, err);
    free(files);
    return ok;
}

static bool write_metadata(const struct metadata *metadata, struct store *store, const char *folder,
                           struct tail *out, struct error *err)
{
    char uuid[UUID_TEXT_BYTES];
    metadata_random_uuid(store_io(store), uuid);
    /* Java takes what comes before the first "-" for a version number. */
    out->location = mem_printf("%s/00000-%s.metadata.json", folder, uuid);
    metadata_format(metadata, &out->text);
    object_list_add(&out->objects, out->location, out->text.size);
    return store_put(store, out->location, buffer_bytes(&out->text), STORE_VOLATILE, err);
}

bool tail_write(struct store *store, const struct tail_request *request, struct tail *out,
                struct error *err)
{
    *out = (struct tail){0};
    struct metadata *metadata = shorten(request);
    /* Removing orphans deletes files without a commit, so no 403 would stop it. */
    metadata_set_property(metadata, "gc.enabled", "false");
    /* Not the clock's time: DuckDB ignores what is newer than its transaction. */
    metadata_stamp(metadata, metadata_updated_ms(metadata) + 1);
    bool is_changed = request->file_count > 0 || request->removal_count > 0 || request->removes_all;
    bool ok = (!is_changed || add_files(metadata, store, request, &out->objects, err)) &&
              write_metadata(metadata, store, request->folder, out, err);
    metadata_free(metadata);
    if (!ok) {
        struct error ignored;
        object_list_delete(&out->objects, store, &ignored);
        tail_free(out);
    }
    return ok;
}

void tail_free(struct tail *tail)
{
    free(tail->location);
    buffer_free(&tail->text);
    object_list_free(&tail->objects);
    *tail = (struct tail){0};
}
