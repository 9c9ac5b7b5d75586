/* The files of tables and views. A backup must have all that jobs/move/mover.c reads. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/wire.h"
#include "catalog/dropped.h"
#include "catalog/keying.h"
#include "catalog/label.h"
#include "iceberg/json.h"
#include "iceberg/metadata_text.h"
#include "iceberg/puffin.h"
#include "iceberg/view_metadata.h"
#include "jobs/backup/inspect.h"
#include "parquet/check.h"
#include "table/keystore.h"
#include "table/tombstones.h"

#define FROM_BACKUP "Copy it from a backup's files/store/. "
#define REMEDY_SNAPSHOT                                                                            \
    FROM_BACKUP "Or roll the table back to before it and expire the snapshots that name it, or "   \
                "drop the table."
#define REMEDY_METADATA FROM_BACKUP "Or drop what it belongs to."
#define REMEDY_SPARE "Delete it: no snapshot needs it."

/* The walk through one table's files. */
struct tour {
    struct audit *audit;
    bool forgives; /* that a file is missing */
};

/* What an inspection's subject points to. */
struct stop {
    const struct tour *tour;
    const struct manifest *manifest;
    const struct data_file *file;
};

static const struct stop *stop_of(const struct inspection *file)
{
    return file->subject;
}

/* A backup leaves others' files where they are, but for those that a restore must read. */
static bool visit(const struct stop *stop, struct inspection file, bool names_others,
                  struct error *err)
{
    struct audit *audit = stop->tour->audit;
    if (!file.uri)
        return true;
    char *own = store_own_uri(audit->lens.store, file.uri);
    bool is_left = !own && audit->leaves_outside && !names_others;
    free(own);
    audit->counts.outer_files += is_left;
    file.subject = stop;
    file.is_optional |= stop->tour->forgives;
    file.remedy = file.remedy ? file.remedy : REMEDY_SNAPSHOT;
    return is_left || inspect(audit, &file, err);
}

struct parquet_file {
    struct source *source;
    const char *name;
};

static bool read_parquet(void *context, uint64_t offset, size_t size, struct buffer *out,
                         struct error *err)
{
    const struct parquet_file *file = context;
    return source_read_exact(file->source, file->name, offset, size, out, err);
}

static bool check_rows(int64_t found, const struct data_file *file, struct error *err)
{
    return found == file->record_count ||
           error_set(err, ERROR_CORRUPT, "it has %" PRId64 " rows, and its manifest says %" PRId64,
                     found, file->record_count);
}

static bool check_parquet(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct parquet_file context = {audit->lens.source, store_name(file->uri)};
    struct parquet_input input = {file->size_bytes, read_parquet, &context};
    int64_t row_count = 0;
    return parquet_check(&input, &row_count, err) &&
           check_rows(row_count, stop_of(file)->file, err);
}

struct entries {
    const struct tour *tour;
    struct puffin_reader puffin;
    int64_t file_count, row_count;
};

/* The stop of a deletion vector. */
struct vector_stop {
    struct stop stop;
    struct puffin_reader *puffin;
};

static bool check_vector(struct audit *audit, const struct inspection *file, struct error *err)
{
    const struct vector_stop *vector = file->subject;
    roaring_bitmap_t *positions = NULL;
    TRY(puffin_read_vector(vector->puffin, audit->lens.store, vector->stop.file, &positions, err));
    int64_t count = (int64_t)roaring_bitmap_get_cardinality(positions);
    roaring_bitmap_free(positions);
    return check_rows(count, vector->stop.file, err);
}

static bool visit_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    struct entries *entries = context;
    const struct data_file *data = &entry->file;
    struct vector_stop vector = {{.tour = entries->tour, .file = data}, &entries->puffin};
    struct inspection file = {.uri = data->path, .size_bytes = (uint64_t)data->size_bytes};
    char *part = NULL;
    if (data_file_is_vector(data)) {
        file.part = part = mem_printf("%" PRId64, data->content_offset);
        file.check = check_vector;
    } else if (!data->format || strcasecmp(data->format, "parquet") == 0) {
        file.check = check_parquet;
    }
    bool ok = visit(&vector.stop, file, data->content == FILE_POSITION_DELETES, err);
    free(part);
    return ok;
}

static bool count_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct entries *entries = context;
    entries->file_count++;
    __builtin_add_overflow(entries->row_count, entry->file.record_count, &entries->row_count);
    return true;
}

static bool check_counts(const struct entries *entries, const struct manifest *manifest,
                         struct error *err)
{
    uint64_t rows = (uint64_t)manifest->row_counts[ENTRY_ADDED] +
                    (uint64_t)manifest->row_counts[ENTRY_EXISTING];
    return (entries->file_count == manifest_live_files(manifest) &&
            (uint64_t)entries->row_count == rows) ||
           error_set(err, ERROR_CORRUPT,
                     "it lists %" PRId64 " files with %" PRId64
                     " rows, and its manifest list says %" PRId64 " with %" PRIu64,
                     entries->file_count, entries->row_count, manifest_live_files(manifest), rows);
}

/* It is read whole first, so that a damaged one casts no doubt on the files that it names. */
static bool check_manifest(struct audit *audit, const struct inspection *file, struct error *err)
{
    const struct manifest *manifest = stop_of(file)->manifest;
    struct partition_spec spec = {.id = manifest->spec_id};
    struct stats_choice none = {0};
    struct entries entries = {.tour = stop_of(file)->tour};
    struct store *store = audit->lens.store;
    bool ok = manifest_skim(store, manifest, &spec, &none, count_entry, &entries, err) &&
              check_counts(&entries, manifest, err) &&
              manifest_skim(store, manifest, &spec, &none, visit_entry, &entries, err);
    puffin_reader_free(&entries.puffin);
    return ok;
}

static bool check_list(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(audit->lens.store, file->uri, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct manifest *manifest = &list.items[i];
        ok = visit(&(struct stop){stop_of(file)->tour, manifest, NULL},
                   (struct inspection){.uri = manifest->path,
                                       .size_bytes = (uint64_t)manifest->size_bytes,
                                       .nature = FILE_NAMING,
                                       .check = check_manifest},
                   true, err);
    }
    manifest_list_free(&list);
    return ok;
}

static bool pass_tombstone(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    (void)context, (void)until_s, (void)row, (void)err;
    return true;
}

static bool check_tombstones(struct audit *audit, const struct inspection *file, struct error *err)
{
    return tombstones_read_file(audit->lens.store, file->uri, 0, pass_tombstone, NULL, err);
}

static bool read_json(struct audit *audit, const char *uri, json_t **out, struct error *err)
{
    struct buffer text = {0};
    bool ok = metadata_read_text(audit->lens.store, uri, &text, err);
    *out = ok ? json_loadb(buffer_string(&text), text.size, 0, NULL) : NULL;
    buffer_free(&text);
    return ok && (*out || error_set(err, ERROR_CORRUPT, "it is not JSON"));
}

static bool check_json(struct audit *audit, const struct inspection *file, struct error *err)
{
    json_t *json = NULL;
    bool ok = read_json(audit, file->uri, &json, err);
    json_decref(json);
    return ok;
}

static bool visit_named(const struct stop *stop, const json_t *metadata, const char *array,
                        const char *member, struct inspection file, struct error *err)
{
    const json_t *items = json_object_get(metadata, array);
    for (size_t i = 0; i < json_array_size(items); i++) {
        file.uri = json_text_at(json_array_get(items, i), member);
        TRY(visit(stop, file, false, err));
    }
    return true;
}

static bool visit_contents(const struct stop *stop, const struct metadata *metadata,
                           struct object_list *tombstones, struct error *err)
{
    const json_t *json = metadata_json(metadata);
    struct inspection plain = {0};
    struct inspection list = {.nature = FILE_NAMING, .check = check_list};
    struct inspection version = {
        .part = "earlier", .remedy = REMEDY_SPARE, .is_optional = true, .check = check_json};
    /* The oldest are the first to expire. */
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        list.uri = metadata_snapshot_at(metadata, i).manifest_list;
        TRY(visit(stop, list, true, err));
    }
    TRY(tombstones_list_files(metadata, tombstones, err));
    for (size_t i = 0; i < tombstones->count; i++)
        TRY(visit(stop,
                  (struct inspection){.uri = tombstones->items[i].uri, .check = check_tombstones},
                  false, err));
    return visit_named(stop, json, "statistics", "statistics-path", plain, err) &&
           visit_named(stop, json, "partition-statistics", "statistics-path", plain, err) &&
           visit_named(stop, json, "metadata-log", "metadata-file", version, err);
}

static bool check_table(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct metadata *metadata = NULL;
    struct object_list tombstones = {0};
    bool ok = metadata_load(audit->lens.store, file->uri, &metadata, err) &&
              visit_contents(stop_of(file), metadata, &tombstones, err);
    object_list_free(&tombstones);
    metadata_free(metadata);
    return ok;
}

static bool check_view(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct buffer text = {0};
    json_t *view = NULL;
    bool ok = metadata_read_text(audit->lens.store, file->uri, &text, err) &&
              view_metadata_parse(buffer_bytes(&text), &view, err);
    json_decref(view);
    buffer_free(&text);
    return ok;
}

static bool visit_metadata(const struct tour *tour, const char *uri, bool is_view,
                           struct error *err)
{
    return !*uri || visit(&(struct stop){.tour = tour},
                          (struct inspection){.uri = uri,
                                              .nature = FILE_NAMING,
                                              .remedy = REMEDY_METADATA,
                                              .check = is_view ? check_view : check_table},
                          true, err);
}

static bool visit_label(const struct tour *tour, const char *folder, struct error *err)
{
    char *uri = mem_printf("%s/" LABEL_NAME, folder);
    bool ok = !*folder || visit(&(struct stop){.tour = tour},
                                (struct inspection){.uri = uri,
                                                    .nature = FILE_CHANGING,
                                                    .remedy = REMEDY_SPARE,
                                                    .is_optional = true,
                                                    .check = check_json},
                                false, err);
    free(uri);
    return ok;
}

/* As table/difference.h specifies it. */
static bool check_difference(struct audit *audit, const struct inspection *file, struct error *err)
{
    struct buffer object = {0};
    bool ok = store_get(audit->lens.store, file->uri, METADATA_BYTES_MAX, &object, err);
    struct wire wire = wire_make(buffer_bytes(&object));
    wire_take(&wire, 8);
    uint32_t crc = wire_le32(&wire);
    ok = ok && ((!wire.failed && crc == checksum_crc32c(0, wire_bytes(&wire, wire.left))) ||
                error_set(err, ERROR_CORRUPT, "it fails its checksum"));
    buffer_free(&object);
    return ok;
}

static bool visit_differences(const struct tour *tour, const char *writer_state, struct error *err)
{
    json_t *state = json_loads(writer_state, 0, NULL);
    const json_t *edit = json_object_get(state, "edit");
    const char *folder = json_text_at(edit, "folder");
    bool ok = true;
    for (int64_t i = 0; ok && folder && i < json_integer_at(edit, "count", 0); i++) {
        char *uri = mem_printf("%s/%" PRId64, folder, i);
        ok = visit(
            &(struct stop){.tour = tour},
            (struct inspection){.uri = uri, .remedy = REMEDY_METADATA, .check = check_difference},
            false, err);
        free(uri);
    }
    json_decref(state);
    return ok;
}

static bool note_index(struct audit *audit, const struct topic_row *row, struct error *err)
{
    if (err->code == ERROR_NOT_FOUND) {
        json_array_append_new(audit->absent_indexes, json_string(row->name));
        return true;
    }
    char *folder = mem_printf("%s/index/%" PRIu64, audit->origin->folder, row->id);
    bool ok = inspect_note(audit, folder,
                           "Stop the node and delete this folder. The index is rebuilt from the "
                           "table, and nothing is lost.",
                           err);
    free(folder);
    return ok;
}

static bool visit_index(struct audit *audit, const struct topic_row *row, struct error *err)
{
    struct store *store = audit->lens.store;
    struct metadata *metadata = NULL;
    struct snapshot head;
    char *folder = mem_printf("%s/index", audit->origin->folder);
    char *key = mem_printf("index %" PRIu64, row->id);
    bool is_sound = map_get(&audit->sound, bytes_of(key)) ||
                    (metadata_load(store, row->state.metadata_location, &metadata, err) &&
                     (!metadata_current_snapshot(metadata, &head) ||
                      keystore_check(store, folder, row->id, row->state.position, metadata, err)));
    /* A commit takes a version's files along with it, and a second look then finds none. */
    if (!is_sound && metadata && audit->origin->is_running && err->code == ERROR_CORRUPT)
        is_sound = keystore_check(store, folder, row->id, row->state.position, metadata, err);
    if (is_sound)
        map_put(&audit->sound, bytes_of(key), audit);
    metadata_free(metadata);
    free(key);
    free(folder);
    return is_sound || note_index(audit, row, err);
}

static bool is_keyed(const struct topic_row *row)
{
    json_t *explicit = json_loads(row->state.settings, 0, NULL);
    struct settings settings;
    struct error ignored; /* A start would say. */
    bool has_key =
        settings_read(explicit, NULL, &settings, &ignored) && settings_is_keyed(&settings);
    json_decref(explicit);
    return has_key;
}

static bool check_position(struct audit *audit, const struct topic_row *row, struct error *err)
{
    if (!audit->knows_journal_end || !position_before(audit->journal_end, row->state.position))
        return true;
    error_format(err, ERROR_NOT_FOUND,
                 "it ends at position %" PRIu64 ", but the table has reached %" PRIu64,
                 audit->journal_end.opaque, row->state.position.opaque);
    audit->knows_journal_end = false;
    char *folder = mem_printf("%s/journal", audit->origin->folder);
    bool ok = inspect_note(audit, folder, REMEDY_JOURNAL, err);
    free(folder);
    return ok;
}

/* A backup needs all tables at one cut. To be checked, each needs only to be sound at some. */
static bool visit_table(const struct tour *tour, const struct topic_row *row, struct error *err)
{
    struct audit *audit = tour->audit;
    size_t trouble_before = audit->trouble_count;
    char *key = mem_printf("table %" PRIu64, row->id);
    bool ok = map_get(&audit->sound, bytes_of(key)) ||
              visit_metadata(tour, row->state.metadata_location, false, err);
    if (!audit->keeper && audit->trouble_count == trouble_before)
        map_put(&audit->sound, bytes_of(key), audit);
    free(key);
    return ok;
}

static bool visit_row(struct audit *audit, const struct topic_row *row, bool may_have_index,
                      struct error *err)
{
    struct tour tour = {audit, false};
    const char *file = row->state.metadata_location;
    TRY(check_position(audit, row, err) && visit_differences(&tour, row->state.writer_state, err));
    if (audit->leaves_outside && !*row->own_folder) {
        json_array_append_new(audit->outer_tables, json_string(audit->owner));
        return true;
    }
    audit->counts.tables += *file != '\0';
    size_t trouble_before = audit->trouble_count;
    TRY(visit_table(&tour, row, err));
    TRY(!audit->checks_indexes || !may_have_index || !*file ||
        audit->trouble_count > trouble_before || !is_keyed(row) || visit_index(audit, row, err));
    return !*file || visit_label(&tour, row->own_folder, err);
}

static bool visit_topic(void *context, const struct topic_row *row, struct error *err)
{
    struct audit *audit = context;
    const char *name = row->name;
    if (audit->topic_count > 0 && !map_get(&audit->chosen, MAP_KEY(row->id)))
        return true;
    bool is_dropped = dropped_parse_name(&name, &(struct dropped){0});
    char *owner = mem_printf("%s%s", name, is_dropped ? " (dropped)" : "");
    audit->owner = owner;
    bool ok = visit_row(audit, row, !is_dropped, err);
    audit->owner = NULL;
    free(owner);
    return ok;
}

static bool visit_view(void *context, const struct view_row *row, struct error *err)
{
    struct audit *audit = context;
    struct tour tour = {audit, false};
    audit->owner = row->name;
    if (audit->leaves_outside && !*row->own_folder) {
        json_array_append_new(audit->outer_tables, json_string(row->name));
        return true;
    }
    audit->counts.views++;
    return visit_metadata(&tour, row->metadata_location, true, err) &&
           visit_label(&tour, row->own_folder, err);
}

static void note_name(void *names, const char *name)
{
    object_list_add(names, name, 0);
}

/* Any of its metadata files may be registered again. */
static bool visit_kept(struct audit *audit, const char *folder, struct error *err)
{
    struct tour tour = {audit, true};
    struct source *source = audit->origin->source;
    struct object_list names = {0};
    char *own = store_own_uri(audit->lens.store, folder);
    char *parent = mem_printf("%s/metadata", folder);
    bool is_view = own && strncmp(own + strlen(store_root(audit->lens.store)), "/views/", 7) == 0;
    audit->owner = NULL;
    bool ok = !own || (source->list(source, store_name(parent), note_name, &names, err) &&
                       visit_label(&tour, folder, err));
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].uri;
        char *uri = mem_printf("%s/%s", parent, name);
        ok = *name == '.' || !strstr(name, ".metadata.json") ||
             visit_metadata(&tour, uri, is_view, err);
        free(uri);
    }
    object_list_free(&names);
    free(parent);
    free(own);
    return ok;
}

bool inspect_catalog(struct audit *audit, struct error *err)
{
    struct metastore *metastore = audit->metastore;
    struct object_list kept = {0};
    audit->counts.tables = audit->counts.views = audit->counts.outer_files = 0;
    json_array_clear(audit->outer_tables);
    json_array_clear(audit->absent_indexes);
    bool ok = metastore->list_topics(metastore, visit_topic, audit, err) &&
              (audit->topic_count > 0 ||
               (metastore->list_views(metastore, visit_view, audit, err) &&
                metastore->list_unowned(metastore, UNOWNED_KEPT, note_name, &kept, err)));
    for (size_t i = 0; ok && i < kept.count; i++)
        ok = visit_kept(audit, kept.items[i].uri, err);
    audit->owner = NULL;
    object_list_free(&kept);
    return ok;
}
