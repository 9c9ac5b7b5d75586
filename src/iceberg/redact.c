#include "iceberg/redact.h"

#include <inttypes.h>

#include "iceberg/json.h"
#include "iceberg/manifest_write.h"

/* What a summary counts. */
enum measure {
    MEASURE_DATA_FILES,
    MEASURE_RECORDS,
    MEASURE_DELETE_FILES,
    MEASURE_POSITIONS,
    MEASURE_BYTES,
    MEASURE_COUNT,
};

enum scope { SCOPE_TOTAL, SCOPE_ADDED, SCOPE_REMOVED, SCOPE_COUNT };

static const char *const summary_names[MEASURE_COUNT][SCOPE_COUNT] = {
    {"total-data-files", "added-data-files", "deleted-data-files"},
    {"total-records", "added-records", "deleted-records"},
    {"total-delete-files", "added-delete-files", "removed-delete-files"},
    {"total-position-deletes", "added-position-deletes", "removed-position-deletes"},
    {"total-files-size", "added-files-size", "removed-files-size"},
};

/* What has become of a manifest or a list. */
struct redacted {
    struct manifest manifest; /* the copy; only its path for a list, and none if it is unchanged */
    int64_t growth[MEASURE_COUNT][SCOPE_COUNT];
};

struct copying {
    struct redactor *redactor;
    struct manifest_writer *writer; /* NULL while it only looks for a change */
    struct redacted *out;
    bool has_changed;
};

static void count_file(struct redacted *out, enum entry_status status, const struct data_file *file,
                       int64_t sign)
{
    bool is_data = file->content == FILE_DATA;
    const int64_t amounts[MEASURE_COUNT] = {
        is_data, is_data ? file->record_count : 0, !is_data,
        file->content == FILE_POSITION_DELETES ? file->record_count : 0,
        data_file_is_vector(file) ? file->content_size_bytes : file->size_bytes};
    const bool counts[SCOPE_COUNT] = {status != ENTRY_DELETED, status == ENTRY_ADDED,
                                      status == ENTRY_DELETED};
    for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
        for (size_t scope = 0; scope < SCOPE_COUNT; scope++)
            out->growth[measure][scope] += counts[scope] ? sign * amounts[measure] : 0;
}

static bool copy_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct copying *copying = context;
    const struct data_file *file = &entry->file;
    TRY(copying->redactor->replace(copying->redactor, entry, &file, err));
    copying->has_changed |= file != &entry->file;
    if (!copying->writer)
        return true;
    count_file(copying->out, entry->status, &entry->file, -1);
    if (!file)
        return true;
    count_file(copying->out, entry->status, file, 1);
    struct manifest_entry copy = *entry;
    copy.file = *file;
    copy.file.has_first_row_id = entry->file.has_first_row_id;
    copy.file.first_row_id = entry->file.first_row_id;
    return manifest_writer_add(copying->writer, &copy, err);
}

static struct manifest_output begin_output(struct redactor *redactor, int format_version)
{
    return (struct manifest_output){.io = store_io(redactor->store),
                                    .upload = upload_new(redactor->store),
                                    .deflate = true,
                                    .keeps_numbers = true,
                                    .format_version = format_version};
}

/* Frees the upload. */
static bool end_output(struct redactor *redactor, const struct metadata *metadata,
                       struct manifest_output output, bool ok, const char **uri, struct error *err)
{
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(output.io, uuid);
    uuid_format(uuid, text);
    *uri = arena_printf(&redactor->arena, "%s/metadata/%s.avro", metadata_location(metadata), text);
    ok = ok && store_publish(redactor->store, &output.upload, uri, 1, STORE_DURABLE, err);
    upload_free(output.upload);
    return ok;
}

static bool copy_manifest(struct redactor *redactor, const struct metadata *metadata,
                          const struct manifest *old, struct redacted *out, struct error *err)
{
    struct partition_spec spec;
    struct copying copying = {.redactor = redactor, .out = out};
    TRY(metadata_find_spec(metadata, old->spec_id, &spec, err) &&
        manifest_each_listed(redactor->store, old, &spec, copy_entry, &copying, err));
    if (!copying.has_changed)
        return true;
    struct snapshot adder = {.id = old->snapshot_id,
                             .sequence_number = old->sequence_number,
                             .schema_id = metadata_schema_id(metadata)};
    struct manifest_output output = begin_output(redactor, metadata_format_version(metadata));
    copying.writer = manifest_writer_new(output, metadata, &adder, &spec, old->content);
    bool ok = manifest_each_listed(redactor->store, old, &spec, copy_entry, &copying, err) &&
              manifest_writer_finish(copying.writer, &redactor->arena, &out->manifest, err);
    manifest_writer_free(copying.writer);
    out->manifest.min_sequence_number = old->min_sequence_number;
    out->manifest.has_first_row_id = old->has_first_row_id;
    out->manifest.first_row_id = old->first_row_id;
    object_list_add(&redactor->replaced, old->path, 0);
    return end_output(redactor, metadata, output, ok, &out->manifest.path, err);
}

/* A manifest from before format 3 gets its row ids from each list that has it. */
static bool find_manifest(struct redactor *redactor, const struct metadata *metadata,
                          const struct manifest *old, struct redacted **out, struct error *err)
{
    struct buffer key = {0};
    buffer_printf(&key, "%" PRId64 " %s", old->has_first_row_id ? old->first_row_id : -1,
                  old->path);
    bool ok = true;
    if (!(*out = map_get(&redactor->manifests, buffer_bytes(&key)))) {
        *out = arena_alloc(&redactor->arena, 1, sizeof **out);
        if ((ok = copy_manifest(redactor, metadata, old, *out, err)))
            map_put(&redactor->manifests, buffer_bytes(&key), *out);
    }
    buffer_free(&key);
    return ok;
}

static bool copy_items(struct redactor *redactor, const struct metadata *metadata,
                       const struct snapshot *snapshot, struct manifest_list *list,
                       struct redacted *out, struct error *err)
{
    bool has_changed = false;
    for (struct manifest *item = list->items; item < list->items + list->count; item++) {
        struct redacted *copy = NULL;
        TRY(find_manifest(redactor, metadata, item, &copy, err));
        if (!copy->manifest.path)
            continue;
        size_t scope_count = item->snapshot_id == snapshot->id ? SCOPE_COUNT : 1;
        for (size_t measure = 0; measure < MEASURE_COUNT; measure++)
            for (size_t scope = 0; scope < scope_count; scope++)
                out->growth[measure][scope] += copy->growth[measure][scope];
        *item = copy->manifest;
        has_changed = true;
    }
    if (!has_changed)
        return true;
    struct manifest_output output = begin_output(redactor, snapshot->first_row_id >= 0 ? 3 : 2);
    object_list_add(&redactor->replaced, snapshot->manifest_list, 0);
    return end_output(redactor, metadata, output, manifest_list_write(output, snapshot, list, err),
                      &out->manifest.path, err);
}

static bool find_list(struct redactor *redactor, const struct metadata *metadata,
                      const struct snapshot *snapshot, struct redacted **out, struct error *err)
{
    if ((*out = map_get(&redactor->lists, MAP_KEY(snapshot->id))))
        return true;
    struct manifest_list list = {0};
    *out = arena_alloc(&redactor->arena, 1, sizeof **out);
    bool ok = manifest_list_read(redactor->store, snapshot->manifest_list, &list, err) &&
              copy_items(redactor, metadata, snapshot, &list, *out, err);
    if (ok)
        map_put(&redactor->lists, MAP_KEY(snapshot->id), *out);
    manifest_list_free(&list);
    return ok;
}

/* An engine's counts by partition have the partitions' values for names. */
static void change_summary(json_t *summary, const struct redacted *list)
{
    for (size_t measure = 0; measure < MEASURE_COUNT; measure++) {
        for (size_t scope = 0; scope < SCOPE_COUNT; scope++) {
            const char *name = summary_names[measure][scope];
            int64_t count = count_parse(json_text_at(summary, name), -1);
            if (count >= 0 && !__builtin_add_overflow(count, list->growth[measure][scope], &count))
                json_object_set_new(summary, name, json_sprintf("%" PRId64, count > 0 ? count : 0));
        }
    }
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(summary, next, name, value) {
        if (strncmp(name, "partitions.", strlen("partitions.")) == 0)
            json_object_del(summary, name);
    }
}

bool redact_snapshots(struct redactor *redactor, const struct metadata *metadata, json_t *json,
                      bool *has_changed, struct error *err)
{
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        struct redacted *list = NULL;
        TRY(find_list(redactor, metadata, &snapshot, &list, err));
        if (!list->manifest.path)
            continue;
        json_t *copy = json_array_get(json_object_get(json, "snapshots"), i);
        json_object_set_new(copy, "manifest-list", json_string(list->manifest.path));
        change_summary(json_object_get(copy, "summary"), list);
        *has_changed = true;
    }
    return true;
}

void redactor_free(struct redactor *redactor)
{
    object_list_free(&redactor->replaced);
    map_free(&redactor->manifests, NULL);
    map_free(&redactor->lists, NULL);
    arena_free(&redactor->arena);
}
