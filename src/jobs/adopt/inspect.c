/* What a table holds, and what of it tarn could not read or write. */
#include "jobs/adopt/steps.h"

struct visit {
    struct store *store;
    struct inspection *inspection;
};

void inspection_add(struct inspection *inspection, const struct error *obstacle)
{
    for (size_t i = 0; i < inspection->obstacle_count; i++)
        if (inspection->obstacles[i].code == obstacle->code &&
            strcmp(inspection->obstacles[i].hint, obstacle->hint) == 0)
            return;
    if (inspection->obstacle_count < OBSTACLES_MAX)
        inspection->obstacles[inspection->obstacle_count++] = *obstacle;
}

static bool count_file(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct visit *visit = context;
    struct inspection *inspection = visit->inspection;
    const struct data_file *file = &entry->file;
    if (file->content == FILE_DATA) {
        inspection->file_count++;
        inspection->size_bytes += file->size_bytes;
    }
    inspection->equality_count += file->content == FILE_EQUALITY_DELETES;
    if (!adopt_check_place(visit->store, file->path, err))
        inspection_add(inspection, err);
    if (!data_file_is_vector(file) && !source_check_format(file, err)) {
        error_format_hint(err, "Set write.format.default=parquet, and rewrite all files with an "
                               "engine, as Spark's rewrite_data_files does with rewrite-all.");
        inspection_add(inspection, err);
    }
    return true;
}

static void inspect_manifests(struct visit *visit, const struct metadata *metadata,
                              const struct manifest_list *list)
{
    for (const struct manifest *at = list->items; at < list->items + list->count; at++) {
        struct partition_spec spec;
        struct error err;
        if (!adopt_check_place(visit->store, at->path, &err) ||
            !metadata_find_spec(metadata, at->spec_id, &spec, &err) ||
            !manifest_skim(visit->store, at, &spec, &(struct stats_choice){0}, count_file, visit,
                           &err))
            inspection_add(visit->inspection, &err);
    }
}

/* Maintenance reads the list of every snapshot, to learn which files are still needed. */
static bool read_list(struct store *store, const struct snapshot *snapshot,
                      struct manifest_list *list, struct error *err)
{
    if (!snapshot->manifest_list || !*snapshot->manifest_list)
        error_format(err, ERROR_UNSUPPORTED, "a snapshot has no manifest list");
    else if (adopt_check_place(store, snapshot->manifest_list, err) &&
             manifest_list_read(store, snapshot->manifest_list, list, err))
        return true;
    if (err->code == ERROR_NOT_FOUND)
        err->code = ERROR_INVALID;
    return *err->hint ? false
                      : error_hint(err, "Adopt the table's newest metadata, and first expire the "
                                        "snapshots that cannot be read.");
}

static bool check_plain(const struct metadata *metadata, struct error *err)
{
    if (!metadata_property(metadata, "encryption.key-id") &&
        json_array_size(json_object_get(metadata_json(metadata), "encryption-keys")) == 0)
        return true;
    error_set(err, ERROR_UNSUPPORTED, "the table is encrypted");
    return error_hint(err, "Copy it into a table without encryption, and adopt that.");
}

void adopt_inspect(struct store *store, const struct metadata *metadata, struct inspection *out)
{
    struct visit visit = {store, out};
    struct snapshot head = {.id = -1};
    struct error err;
    if (!metadata_check_writable(metadata, &err))
        inspection_add(out, &err);
    if (!check_plain(metadata, &err)) {
        inspection_add(out, &err);
        return;
    }
    metadata_current_snapshot(metadata, &head);
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        struct manifest_list list = {0};
        if (!read_list(store, &snapshot, &list, &err))
            inspection_add(out, &err);
        else if (snapshot.id == head.id)
            inspect_manifests(&visit, metadata, &list);
        manifest_list_free(&list);
    }
}
