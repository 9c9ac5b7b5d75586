#include "jobs/replay/archive.h"

#include <stdlib.h>

#include "formats/shape.h"
#include "jobs/provenance.h"

bool archive_open(struct archive *archive, const struct job_site *site, struct bytes order,
                  struct error *err)
{
    *archive = (struct archive){.site = site,
                                .order = json_loadb((const char *)order.data, order.size, 0, NULL)};
    const json_t *ranges = json_object_get(archive->order, "ranges");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);
        *ARRAY_PUSH(archive->ranges, archive->range_count) =
            (struct range){(int32_t)json_integer_value(json_array_get(range, 0)),
                           json_integer_value(json_array_get(range, 1)),
                           json_integer_value(json_array_get(range, 2))};
    }
    if (archive->range_count == 0)
        return error_set(err, ERROR_PROTOCOL, "the order for a replay cannot be read");
    return settings_read(json_object_get(archive->order, "settings"),
                         json_object_get(archive->order, "defaults"), &archive->settings, err);
}

void archive_close(struct archive *archive)
{
    for (size_t i = 0; i < archive->fonds_count; i++) {
        table_reader_close(&archive->fonds[i].reader);
        free(archive->fonds[i].bounds);
    }
    free(archive->ranges);
    arena_free(&archive->arena);
    json_decref(archive->order);
}

bool archive_answer(const struct archive *archive, json_t *answer, struct error *err)
{
    char *text = json_dumps(answer, JSON_COMPACT);
    bool ok = archive->site->write(bytes_of(text), err);
    free(text);
    json_decref(answer);
    return ok;
}

/* Another engine may have dropped the column, or put one of its own there. */
static const struct field *find_kafka(const struct schema *schema)
{
    static const enum type_id types[] = {TYPE_INT,    TYPE_LONG, TYPE_TIMESTAMPTZ,
                                         TYPE_BINARY, TYPE_LIST, TYPE_INT};
    const struct field *kafka = field_find_child(&schema->root, bytes_of(COLUMN_KAFKA));
    bool is_whole = kafka && kafka->child_count >= ARRAY_COUNT(types);
    for (size_t i = 0; is_whole && i < ARRAY_COUNT(types); i++)
        is_whole = kafka->children[i]->type.id == types[i];
    return is_whole ? kafka : NULL;
}

static bool find_fields(struct fonds *fonds, const struct schema *schema)
{
    bool letters = fonds->holds_letters;
    fonds->kafka = find_kafka(schema);
    fonds->partition =
        schema_find_path(schema, letters ? "source_partition" : COLUMN_KAFKA ".partition");
    fonds->offset = schema_find_path(schema, letters ? "source_offset" : COLUMN_KAFKA ".offset");
    return fonds->kafka && fonds->partition && fonds->partition->type.id == TYPE_INT &&
           fonds->offset && fonds->offset->type.id == TYPE_LONG;
}

/* False if the file has no value there: tarn's own files have bounds for all that they hold. */
static bool read_interval(const struct data_file *file, const struct field *field,
                          struct interval *out)
{
    const struct column_stats *stats = data_file_stats(file, field->id);
    struct value low;
    struct value high;
    TRY(stats && stats->lower.data && stats->upper.data &&
        value_deserialize(field->type, stats->lower, &low) &&
        value_deserialize(field->type, stats->upper, &high));
    *out = (struct interval){low.integer, high.integer};
    return true;
}

struct choosing {
    const struct settings *settings;
    struct fonds *fonds;
    struct arena *arena;
    size_t count;
    archive_filter *wants;
    void *context;
};

static bool choose_file(void *context, const struct manifest_entry *entry)
{
    struct choosing *choosing = context;
    struct fonds *fonds = choosing->fonds;
    const struct data_file *file = &entry->file;
    struct file_bounds bounds = {.times_ms = {-1, -1}, .size_bytes = file->size_bytes};
    TRY(provenance_is_own(choosing->settings, file->path, entry->sequence_number) &&
        read_interval(file, fonds->offset, &bounds.offsets) &&
        read_interval(file, fonds->partition, &bounds.partitions));
    if (read_interval(file, fonds->kafka->children[KAFKA_FIELD_TIMESTAMP], &bounds.times_ms))
        bounds.times_ms =
            (struct interval){bounds.times_ms.low / 1000, bounds.times_ms.high / 1000};
    TRY(choosing->wants(choosing->context, &bounds));
    const struct field *root = fonds->kafka->parent;
    bounds.is_empty = arena_alloc(choosing->arena, root->child_count, sizeof(bool));
    for (size_t i = 0; i < root->child_count; i++) {
        const struct column_stats *stats = data_file_stats(file, root->children[i]->id);
        bounds.is_empty[i] = stats && stats->null_count == file->record_count;
    }
    *ARRAY_PUSH(fonds->bounds, choosing->count) = bounds;
    return true;
}

/* The table has committed all that is asked of it, but its dead letters may be only durable. */
static bool add_fonds(struct archive *archive, bool holds_letters, struct choosing choosing,
                      struct error *err)
{
    const struct sql_catalog *catalog = archive->site->catalog;
    struct table_name name = {
        json_string_value(json_object_get(archive->order, "namespace")),
        json_string_value(json_object_get(archive->order, holds_letters ? "letters" : "table"))};
    if (!name.table)
        return true;
    struct metadata *metadata = NULL;
    TRY((holds_letters ? catalog->load : catalog->load_committed)(catalog->context, name, &metadata,
                                                                  err));
    struct fonds *fonds = choosing.fonds = &archive->fonds[archive->fonds_count];
    fonds->holds_letters = holds_letters;
    choosing.settings = holds_letters ? &(struct settings){0} : &archive->settings;
    if (!find_fields(fonds, metadata_schema(metadata))) {
        metadata_free(metadata);
        return true;
    }
    archive->fonds_count++;
    TRY(table_reader_open_some(&fonds->reader, archive->site, metadata, choose_file, &choosing,
                               err));
    find_fields(fonds, fonds->reader.schema);
    return true;
}

bool archive_plan(struct archive *archive, archive_filter *wants, void *context, struct error *err)
{
    struct choosing choosing = {.arena = &archive->arena, .wants = wants, .context = context};
    return add_fonds(archive, false, choosing, err) && add_fonds(archive, true, choosing, err);
}
