#include "jobs/compact/inventory.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "catalog/keying.h"
#include "jobs/provenance.h"

enum { DELETE_FILE_COST_BYTES = FILE_COST_BYTES / 4 };

/* A delete file that may be for any data file up to a sequence number. */
struct wide_delete {
    const char *path;
    int64_t reach;
    int64_t row_count;
};

/* The files that the same wide deletes apply to: those of one partition of one spec, or all. */
struct scope {
    struct stock_file **files;
    size_t file_count;
    struct wide_delete *deletes;
    size_t delete_count;
    struct shelf *shelf; /* NULL for all */
};

struct taking {
    struct inventory *inventory;
    const struct metadata *metadata;
    struct store *store;
    const struct settings *settings;
    const struct field *offset; /* or NULL */
    struct partition_spec spec; /* of the manifest being read */
    struct map files;           /* by path */
    struct map scopes;
    struct scope whole;
    struct buffer key;
};

static void set_key(struct taking *taking, const struct data_file *file)
{
    taking->key.size = 0;
    buffer_append(&taking->key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&taking->key, file->partition.data, file->partition.size);
}

static struct shelf *find_shelf(struct taking *taking, const struct data_file *file,
                                bool is_foreign)
{
    struct inventory *inventory = taking->inventory;
    bool is_misplaced = file->spec_id != metadata_default_spec(taking->metadata)->id;
    set_key(taking, file);
    if (is_misplaced)
        taking->key.size = 0;
    buffer_byte(&taking->key, is_foreign);
    struct bytes key = buffer_bytes(&taking->key);
    struct shelf *shelf = map_get(&inventory->shelves, key);
    if (!shelf) {
        shelf = arena_alloc(&inventory->arena, 1, sizeof *shelf);
        shelf->is_misplaced = is_misplaced;
        shelf->is_foreign = is_foreign;
        shelf->partition =
            bytes_make(arena_copy(&inventory->arena, file->partition.data, file->partition.size),
                       file->partition.size);
        map_put(&inventory->shelves, key, shelf);
    }
    return shelf;
}

static struct scope *find_scope(struct taking *taking, const struct data_file *file)
{
    set_key(taking, file);
    struct scope *scope = map_get(&taking->scopes, buffer_bytes(&taking->key));
    if (!scope) {
        scope = mem_zalloc(1, sizeof *scope);
        map_put(&taking->scopes, buffer_bytes(&taking->key), scope);
        scope->shelf = find_shelf(taking, file, false);
    }
    return scope;
}

static void free_scope(void *freed)
{
    struct scope *scope = freed;
    free(scope->files);
    free(scope->deletes);
    free(scope);
}

static bool check_readable(const struct taking *taking, const struct data_file *file,
                           struct error *err)
{
    if (file->format && strcasecmp(file->format, "PARQUET") != 0 && !data_file_is_vector(file))
        return error_set(err, ERROR_UNSUPPORTED, "it has %s files", file->format);
    return store_check(taking->store, file->path, err) ||
           error_set(err, ERROR_UNSUPPORTED, "\"%s\" is outside tarn's store", file->path);
}

static int64_t find_offset(const struct taking *taking, const struct data_file *file, bool is_last)
{
    const struct field *offset = taking->offset;
    const struct column_stats *stats = offset ? data_file_stats(file, offset->id) : NULL;
    struct value value;
    return stats && stats->lower.data && stats->upper.data && offset->type.id == TYPE_LONG &&
                   value_deserialize(offset->type, is_last ? stats->upper : stats->lower, &value)
               ? value.integer
               : 0;
}

static bool take_data(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct taking *taking = context;
    struct arena *arena = &taking->inventory->arena;
    TRY(check_readable(taking, &entry->file, err));
    struct stock_file *file = arena_alloc(arena, 1, sizeof *file);
    *file = (struct stock_file){
        .path = arena_strdup(arena, entry->file.path),
        .row_count = entry->file.record_count,
        .size_bytes = entry->file.size_bytes,
        .sequence_number = entry->sequence_number,
        .first_offset = find_offset(taking, &entry->file, false),
        .last_offset = find_offset(taking, &entry->file, true),
        .sort_order_id = entry->file.has_sort_order ? entry->file.sort_order_id : 0,
        .label = {.origin = entry->sequence_number, .run = (uint64_t)entry->snapshot_id}};
    label_parse(file->path, &file->label);
    if (map_put(&taking->files, bytes_of(file->path), file))
        return error_set(err, ERROR_UNSUPPORTED, "it lists \"%s\" twice", file->path);
    struct scope *scope = find_scope(taking, &entry->file);
    bool is_foreign = !settings_keys_by_columns(taking->settings) &&
                      provenance_may_mislead(taking->settings, taking->metadata, entry);
    struct shelf *shelf = is_foreign ? find_shelf(taking, &entry->file, true) : scope->shelf;
    *ARRAY_PUSH(scope->files, scope->file_count) = file;
    *ARRAY_PUSH(taking->whole.files, taking->whole.file_count) = file;
    *ARRAY_PUSH(shelf->files, shelf->count) = file;
    shelf->changed_at = MAX(shelf->changed_at, MIN(file->label.origin, file->sequence_number));
    return true;
}

static void note_idle(struct taking *taking, const char *path)
{
    map_put(&taking->inventory->idle_deletes, bytes_of(path), taking->inventory);
}

static bool take_deletes(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct taking *taking = context;
    const struct data_file *deletes = &entry->file;
    TRY(check_readable(taking, deletes, err));
    struct scope *scope = find_scope(taking, deletes);
    scope->shelf->changed_at = MAX(scope->shelf->changed_at, entry->sequence_number);
    bool by_equality = deletes->content == FILE_EQUALITY_DELETES;
    struct bytes target = by_equality ? (struct bytes){0} : data_file_target(deletes);
    int64_t row_count = MAX(deletes->record_count, 1);
    struct stock_file *file = target.data ? map_get(&taking->files, target) : NULL;
    if (file) {
        file->deleted_share += (double)row_count / (double)MAX(file->row_count, 1);
        file->delete_file_bytes += file->delete_file_count++ > 0 ? DELETE_FILE_COST_BYTES : 0;
    } else if (target.data) {
        note_idle(taking, deletes->path);
    } else {
        scope = by_equality && partition_spec_is_void(&taking->spec) ? &taking->whole : scope;
        *ARRAY_PUSH(scope->deletes, scope->delete_count) =
            (struct wide_delete){arena_strdup(&taking->inventory->arena, deletes->path),
                                 entry->sequence_number - by_equality, row_count};
    }
    return true;
}

static bool take_manifests(struct taking *taking, const struct manifest_list *list,
                           enum manifest_content content, struct error *err)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *manifest = &list->items[i];
        if (manifest->content == content)
            TRY(metadata_find_spec(taking->metadata, manifest->spec_id, &taking->spec, err) &&
                manifest_each(taking->store, manifest, &taking->spec,
                              content == MANIFEST_DATA ? take_data : take_deletes, taking, err));
    }
    return true;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_sequences(const void *a, const void *b)
{
    return COMPARE((*(struct stock_file *const *)a)->sequence_number,
                   (*(struct stock_file *const *)b)->sequence_number);
}

static int compare_reaches(const void *a, const void *b)
{
    return COMPARE(((const struct wide_delete *)a)->reach, ((const struct wide_delete *)b)->reach);
}

/* Shares each wide delete evenly among the rows within its reach, going from new to old. */
static void spread_deletes(struct taking *taking, struct scope *scope)
{
    size_t left = scope->delete_count;
    if (left == 0)
        return;
    qsort(scope->deletes, left, sizeof *scope->deletes, compare_reaches);
    if (scope->file_count > 0)
        qsort(scope->files, scope->file_count, sizeof(struct stock_file *), compare_sequences);
    double rows_in_reach = 0;
    for (size_t i = 0; i < scope->file_count; i++)
        rows_in_reach += (double)MAX(scope->files[i]->row_count, 1);
    double share = 0;
    double bytes_per_row = 0;
    for (size_t i = scope->file_count; i-- > 0;) {
        struct stock_file *file = scope->files[i];
        for (; left > 0 && scope->deletes[left - 1].reach >= file->sequence_number; left--) {
            share += (double)scope->deletes[left - 1].row_count / rows_in_reach;
            bytes_per_row += DELETE_FILE_COST_BYTES / rows_in_reach;
        }
        file->deleted_share += share;
        file->delete_file_bytes += bytes_per_row * (double)file->row_count;
        rows_in_reach -= (double)MAX(file->row_count, 1);
    }
    while (left > 0)
        note_idle(taking, scope->deletes[--left].path);
}

static int compare_arrivals(const void *a, const void *b)
{
    const struct stock_file *x = *(struct stock_file *const *)a;
    const struct stock_file *y = *(struct stock_file *const *)b;
    if (x->label.origin != y->label.origin)
        return COMPARE(x->label.origin, y->label.origin);
    return x->first_offset != y->first_offset ? COMPARE(x->first_offset, y->first_offset)
                                              : strcmp(x->path, y->path);
}

static void arrange(struct taking *taking)
{
    spread_deletes(taking, &taking->whole);
    for (size_t i = 0; i < taking->scopes.count; i++)
        spread_deletes(taking, taking->scopes.entries[i].value);
    for (size_t i = 0; i < taking->inventory->shelves.count; i++) {
        struct shelf *shelf = taking->inventory->shelves.entries[i].value;
        if (shelf->files)
            qsort(shelf->files, shelf->count, sizeof(struct stock_file *), compare_arrivals);
    }
}

bool inventory_take(struct inventory *inventory, const struct metadata *metadata,
                    const struct settings *settings, struct store *store, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(metadata, &head))
        return true;
    struct taking taking = {
        .inventory = inventory,
        .metadata = metadata,
        .store = store,
        .settings = settings,
        .offset = schema_find_path(metadata_schema(metadata), COLUMN_KAFKA ".offset")};
    struct manifest_list list = {0};
    bool ok = manifest_list_read(store, head.manifest_list, &list, err) &&
              take_manifests(&taking, &list, MANIFEST_DATA, err) &&
              take_manifests(&taking, &list, MANIFEST_DELETES, err);
    if (ok)
        arrange(&taking);
    manifest_list_free(&list);
    map_free(&taking.files, NULL);
    map_free(&taking.scopes, free_scope);
    free(taking.whole.files);
    free(taking.whole.deletes);
    buffer_free(&taking.key);
    return ok;
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->shelves.count; i++)
        free(((struct shelf *)inventory->shelves.entries[i].value)->files);
    map_free(&inventory->shelves, NULL);
    map_free(&inventory->idle_deletes, NULL);
    arena_free(&inventory->arena);
}
