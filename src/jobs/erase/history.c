#include "jobs/erase/history.h"

#include <stdlib.h>

#include "iceberg/travel.h"

/* A manifest, with the ranks of the oldest and the newest snapshot that have it. */
struct listed {
    struct manifest manifest;
    struct snapshot first, last;
    size_t first_rank, last_rank;
};

struct survey {
    struct table_history *history;
    const struct listed *listed;
};

/* ---- Files ---- */

static void add_deletes(struct table_history *history, const struct data_file *file)
{
    struct map *targets = map_get(&history->deletes, bytes_of(file->path));
    if (!targets) {
        map_put(&history->deletes, bytes_of(file->path), targets = mem_zalloc(1, sizeof *targets));
        history->equality_count += file->content == FILE_EQUALITY_DELETES;
    }
    if (data_file_is_vector(file) && file->referenced_data_file)
        map_put(targets, bytes_of(file->referenced_data_file), targets);
}

static struct past_file *add_file(struct table_history *history, const struct manifest_entry *entry)
{
    struct arena *arena = &history->arena;
    struct bytes partition = entry->file.partition;
    struct past_file *file = arena_alloc(arena, 1, sizeof *file);
    *file = (struct past_file){
        .uri = arena_strdup(arena, entry->file.path),
        .partition = bytes_make(arena_copy(arena, partition.data, partition.size), partition.size),
        .record_count = entry->file.record_count,
        .sequence_number = entry->sequence_number,
        .first_rank = SIZE_MAX,
        .spec_id = entry->file.spec_id};
    map_put(&history->files, bytes_of(file->uri), file);
    return *ARRAY_PUSH(history->fresh, history->fresh_count) = file;
}

static bool take_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    const struct survey *survey = context;
    const struct listed *listed = survey->listed;
    if (entry->file.content != FILE_DATA) {
        add_deletes(survey->history, &entry->file);
        return true;
    }
    if (entry->file.record_count > UINT32_MAX)
        return error_set(err, ERROR_LIMIT, "a data file has over %u rows", UINT32_MAX);
    struct past_file *file = map_get(&survey->history->files, bytes_of(entry->file.path));
    file = file ? file : add_file(survey->history, entry);
    if (listed->first_rank < file->first_rank) {
        file->first_rank = listed->first_rank;
        file->first_id = listed->first.id;
        file->first_schema_id = listed->first.schema_id;
    }
    if (listed->last_rank >= file->last_rank) {
        file->last_rank = listed->last_rank;
        file->last_id = listed->last.id;
    }
    return true;
}

static bool add_snapshot(struct table_history *history, struct snapshot snapshot, size_t rank,
                         bool is_head, struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(history->site->store, snapshot.manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct listed *listed = map_get(&history->manifests, bytes_of(list.items[i].path));
        if (!listed) {
            listed = arena_alloc(&history->arena, 1, sizeof *listed);
            *listed = (struct listed){list.items[i], .first = snapshot, .first_rank = rank};
            listed->manifest.path = arena_strdup(&history->arena, list.items[i].path);
            listed->manifest.summary_count = 0;
            map_put(&history->manifests, bytes_of(listed->manifest.path), listed);
        }
        if (listed->last_rank != SIZE_MAX) {
            listed->last = snapshot;
            listed->last_rank = is_head ? SIZE_MAX : rank;
        }
    }
    manifest_list_free(&list);
    return ok;
}

bool history_extend(struct table_history *history, const struct metadata *metadata,
                    struct error *err)
{
    struct snapshot head = {.id = -1};
    size_t known_count = history->manifests.count;
    metadata_current_snapshot(metadata, &head);
    history->fresh_count = 0;
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        TRY(map_put(&history->snapshots, MAP_KEY(snapshot.id), history) ||
            add_snapshot(history, snapshot, history->snapshots.count, snapshot.id == head.id, err));
    }
    for (size_t i = known_count; i < history->manifests.count; i++) {
        struct survey survey = {history, history->manifests.entries[i].value};
        const struct manifest *manifest = &survey.listed->manifest;
        struct partition_spec spec;
        TRY(metadata_find_spec(metadata, manifest->spec_id, &spec, err) &&
            manifest_skim(history->site->store, manifest, &spec, &(struct stats_choice){0},
                          take_entry, &survey, err));
    }
    return true;
}

static void free_set(void *set)
{
    map_free(set, NULL);
    free(set);
}

void history_free(struct table_history *history)
{
    for (size_t i = 0; i < history->files.count; i++) {
        const struct past_file *file = history->files.entries[i].value;
        if (file->erased)
            roaring_bitmap_free(file->erased);
    }
    map_free(&history->files, NULL);
    map_free(&history->deletes, free_set);
    map_free(&history->snapshots, NULL);
    map_free(&history->manifests, NULL);
    free(history->fresh);
    arena_free(&history->arena);
}

/* ---- Rows ---- */

static bool travel(const struct metadata *metadata, int64_t id, enum travel_schema schema,
                   struct metadata **out, struct error *err)
{
    struct snapshot snapshot;
    if (metadata_find_snapshot(metadata, id, &snapshot))
        return travel_to(metadata, &snapshot, schema, out, err);
    return error_set(err, ERROR_CONFLICT, "a snapshot has expired meanwhile");
}

/* A column that was retyped has a new id, and older files have its values under the old one. */
static void adopt_old_ids(struct field *field, const struct field *old, const struct schema *now,
                          const struct schema *then)
{
    for (size_t i = 0; i < field->child_count; i++) {
        struct field *child = field->children[i];
        const struct field *was = schema_find_id(then, child->id);
        const struct field *namesake = field_find_child(old, bytes_of(child->name));
        if (!was && namesake && !type_is_nested(namesake->type) && !type_is_nested(child->type) &&
            !schema_find_id(now, namesake->id)) {
            child->id = namesake->id;
            child->type = namesake->type;
        } else if (was && type_is_nested(was->type)) {
            adopt_old_ids(child, was, now, then);
        }
    }
}

static bool open_group(const struct table_history *history, const struct metadata *metadata,
                       const struct history_scan *scan, struct past_file *const *files,
                       size_t count, struct table_reader *reader, struct error *err)
{
    struct metadata *view = NULL;
    struct schema *then = NULL;
    struct error ignored;
    TRY(travel(metadata, files[0]->last_id, TRAVEL_SCHEMA_NOW, &view, err));
    struct schema *schema = schema_copy(scan->schema);
    if (metadata_find_schema(metadata, files[0]->first_schema_id, &then, &ignored))
        adopt_old_ids(&schema->root, &then->root, scan->schema, then);
    metadata_set_schema(view, schema);
    schema_free(schema);
    schema_free(then);
    const char **uris = mem_zalloc(count, sizeof *uris);
    for (size_t i = 0; i < count; i++)
        uris[i] = files[i]->uri;
    bool ok = table_reader_open_files(reader, history->site, view, uris, count, err);
    free(uris);
    return ok;
}

/* By place, since the reader's ids may be older ones. */
static void choose_columns(const struct history_scan *scan, struct table_reader *reader)
{
    int32_t *ids = mem_zalloc(scan->field_count + 1, sizeof *ids);
    for (size_t i = 0; i < scan->field_count; i++) {
        const struct field *field = schema_find_id(scan->schema, scan->field_ids[i]);
        while (field->parent->parent)
            field = field->parent;
        ids[i] = field_find_child(&reader->schema->root, bytes_of(field->name))->id;
    }
    table_reader_seek(reader, 0, reader->source.file_count, scan->field_ids ? ids : NULL,
                      scan->field_count);
    free(ids);
}

static bool read_group(const struct history_scan *scan, struct table_reader *reader,
                       struct past_file *const *files, roaring_bitmap_t *const *deleted,
                       struct error *err)
{
    choose_columns(scan, reader);
    do {
        TRY(table_reader_next(reader, err));
        struct past_rows past = {.rows = &reader->rows, .positions = reader->positions};
        for (; past.first < reader->rows.count; past.first = past.end) {
            int64_t index = reader->files[past.first];
            while (past.end < reader->rows.count && reader->files[past.end] == index)
                past.end++;
            past.file = files[index];
            past.is_in_head = past.file->last_rank == SIZE_MAX;
            past.deleted = deleted[index];
            TRY(scan->take(scan->context, &past, err));
        }
    } while (reader->rows.count > 0);
    return true;
}

static bool scan_group(const struct table_history *history, const struct metadata *metadata,
                       const struct history_scan *scan, struct past_file *const *files,
                       size_t count, struct error *err)
{
    struct table_reader reader = {0};
    roaring_bitmap_t **deleted = mem_zalloc(count, sizeof(roaring_bitmap_t *));
    bool is_open = open_group(history, metadata, scan, files, count, &reader, err);
    for (size_t i = 0; is_open && i < count; i++) {
        deleted[i] = reader.source.files[i]->deleted;
        reader.source.files[i]->deleted = NULL;
    }
    bool ok = is_open && read_group(scan, &reader, files, deleted, err);
    for (size_t i = 0; is_open && i < count; i++)
        reader.source.files[i]->deleted = deleted[i];
    table_reader_close(&reader);
    free(deleted);
    return ok;
}

static int by_group(const void *left, const void *right)
{
    const struct past_file *a = *(struct past_file *const *)left;
    const struct past_file *b = *(struct past_file *const *)right;
    if (a->last_id != b->last_id)
        return a->last_id < b->last_id ? -1 : 1;
    return (a->first_schema_id > b->first_schema_id) - (a->first_schema_id < b->first_schema_id);
}

bool history_scan(const struct table_history *history, const struct metadata *metadata,
                  const struct history_scan *scan, struct error *err)
{
    struct past_file **files = history->fresh;
    if (history->fresh_count > 1)
        qsort(files, history->fresh_count, sizeof(struct past_file *), by_group);
    for (size_t first = 0, end = 0; first < history->fresh_count; first = end) {
        while (end < history->fresh_count && by_group(files + first, files + end) == 0)
            end++;
        TRY((scan->only_head && files[first]->last_rank != SIZE_MAX) ||
            scan_group(history, metadata, scan, files + first, end - first, err));
    }
    return true;
}

bool history_open_file(const struct table_history *history, const struct metadata *metadata,
                       const struct past_file *file, struct table_reader *reader, struct error *err)
{
    struct metadata *view = NULL;
    TRY(travel(metadata, file->first_id, TRAVEL_SCHEMA_THEN, &view, err) &&
        table_reader_open_files(reader, history->site, view, &file->uri, 1, err) &&
        table_reader_check_lossless(view, err));
    struct source_file *source = reader->source.files[0];
    if (source->deleted)
        roaring_bitmap_free(source->deleted);
    source->deleted = NULL;
    return true;
}
