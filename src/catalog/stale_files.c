#include "catalog/stale_files.h"

#include "base/map.h"
#include "catalog/renames.h"
#include "iceberg/json.h"
#include "iceberg/manifest.h"

struct search {
    const struct metadata *before;
    const struct metadata *after;
    struct map successors; /* from a field id that has gone to the column that took its name */
};

static void note_successors(struct search *search, const struct schema *old,
                            const struct field *parent, const struct field *inherited)
{
    const struct schema *now = metadata_schema(search->after);
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *successor = inherited;
        if (!successor && !schema_find_id(now, field->id) &&
            !schema_find_id(metadata_schema(search->before), field->id))
            successor = renames_successor(field, old, now);
        if (successor)
            map_put(&search->successors, MAP_KEY(field->id), (void *)successor);
        note_successors(search, old, field, successor);
    }
}

static void search_schema(struct search *search, int32_t id)
{
    struct schema *old = NULL;
    struct error ignored;
    if (id != metadata_schema_id(search->before) &&
        metadata_find_schema(search->before, id, &old, &ignored))
        note_successors(search, old, &old->root, NULL);
    schema_free(old);
}

static bool refuse(const struct field *successor, enum error_code code, const char *hint,
                   struct error *err)
{
    struct buffer path = {0};
    field_format_path(successor, &path);
    error_format(err, code,
                 "the snapshot has files from before column \"%s\" was retyped or replaced, whose "
                 "values would be lost",
                 buffer_string(&path));
    buffer_free(&path);
    return error_hint(err, "%s", hint);
}

static bool check_rollback(struct search *search, struct error *err)
{
    struct snapshot from = {.id = -1};
    struct snapshot to;
    (void)metadata_current_snapshot(search->before, &from);
    if (metadata_current_snapshot(search->after, &to) && to.id != from.id &&
        metadata_find_snapshot(search->before, to.id, &to))
        search_schema(search, to.schema_id);
    return search->successors.count == 0 ||
           refuse(search->successors.entries[0].value, ERROR_INVALID,
                  "Use `tarn rollback`, which restores the column too.", err);
}

static bool check_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct search *search = context;
    for (size_t i = 0; entry->status == ENTRY_ADDED && i < entry->file.stats_count; i++) {
        const struct column_stats *stats = &entry->file.stats[i];
        const struct field *successor = map_get(&search->successors, MAP_KEY(stats->field_id));
        if (successor && (stats->null_count < 0 || stats->null_count != stats->value_count))
            return refuse(successor, ERROR_CONFLICT,
                          "Load the table again and repeat the write, or restart the job.", err);
    }
    return true;
}

static bool check_snapshot(struct search *search, struct store *store,
                           const struct snapshot *snapshot, struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(store, snapshot->manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct manifest *manifest = &list.items[i];
        struct partition_spec spec = {.id = manifest->spec_id};
        ok = manifest->snapshot_id != snapshot->id ||
             manifest_each(store, manifest, &spec, check_entry, search, err);
    }
    manifest_list_free(&list);
    return ok;
}

/* New snapshots come last. */
static bool is_new(const struct search *search, size_t index)
{
    struct snapshot known;
    return !metadata_find_snapshot(search->before, metadata_snapshot_at(search->after, index).id,
                                   &known);
}

static bool check_new_snapshots(struct search *search, struct store *store, struct error *err)
{
    size_t count = metadata_snapshot_count(search->after);
    if (count == 0 || !is_new(search, count - 1))
        return true;
    const json_t *schemas = json_object_get(metadata_json(search->before), "schemas");
    for (size_t i = 0; i < json_array_size(schemas); i++)
        search_schema(search, json_id_at(json_array_get(schemas, i), "schema-id"));
    while (search->successors.count > 0 && count > 0 && is_new(search, --count)) {
        struct snapshot snapshot = metadata_snapshot_at(search->after, count);
        TRY(check_snapshot(search, store, &snapshot, err));
    }
    return true;
}

bool stale_files_check(struct store *store, const struct metadata *before,
                       const struct metadata *after, struct error *err)
{
    struct search search = {.before = before, .after = after};
    bool ok = check_rollback(&search, err) && check_new_snapshots(&search, store, err);
    map_free(&search.successors, NULL);
    return ok;
}
