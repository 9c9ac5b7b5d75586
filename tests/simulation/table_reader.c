/* Stands in for DuckDB, which cannot read simulated files: the linker sends the workers' calls of
 * jobs/table_reader.h here. All that they then do with the rows is their own code. */
#include "jobs/table_reader.h"

#include <assert.h>

#include "heap.h"
#include "scan.h"

struct table_scan {
    struct scan scan;
    const struct scanned_file **chosen; /* as `source.files` */
    size_t next, end;
    bool fills_lineage;
};

__typeof__(table_reader_open) __wrap_table_reader_open;
__typeof__(table_reader_open_files) __wrap_table_reader_open_files;
__typeof__(table_reader_seek) __wrap_table_reader_seek;
__typeof__(table_reader_next) __wrap_table_reader_next;
__typeof__(table_reader_close) __wrap_table_reader_close;

static void add_long(struct schema *schema, const char *name, int32_t id)
{
    struct field *root = &schema->root;
    schema_add(schema, root, root->child_count, bytes_of(name), (struct type){.id = TYPE_LONG})
        ->id = id;
}

static void choose(struct table_reader *reader, const struct scanned_file *file)
{
    struct source *source = &reader->source;
    struct source_file *chosen = arena_alloc(&reader->arena, 1, sizeof *chosen);
    *chosen = (struct source_file){.uri = file->entry->file.path,
                                   .index = source->file_count,
                                   .row_count = file->contents->row_count,
                                   .deleted = roaring_bitmap_copy(file->deleted)};
    reader->scan->chosen[source->file_count] = file;
    *ARRAY_PUSH(source->files, source->file_count) = chosen;
    reader->scan->end++;
}

/* With no `uris` it is for an index, which needs neither COLUMN_KAFKA nor inherited lineage. */
static bool open_reader(struct table_reader *reader, struct store *store, struct metadata *metadata,
                        const char *const *uris, size_t count, struct error *err)
{
    *reader = (struct table_reader){.schema = schema_copy(metadata_schema(metadata)),
                                    .source.metadata = metadata};
    struct table_scan *state = reader->scan = arena_alloc(&reader->arena, 1, sizeof *state);
    struct field *kafka = field_find_child(&reader->schema->root, bytes_of(COLUMN_KAFKA));
    if (kafka && !uris)
        schema_remove(kafka);
    if (metadata_format_version(metadata) >= 3) {
        add_long(reader->schema, COLUMN_ROW_ID, FIELD_ID_ROW_ID);
        state->fills_lineage = uris != NULL;
    }
    if (state->fills_lineage)
        add_long(reader->schema, COLUMN_LAST_UPDATED, FIELD_ID_LAST_UPDATED);
    rows_init(&reader->rows, reader->schema);

    const struct scan *scan = &state->scan;
    TRY(scan_read(&state->scan, store, metadata, err));
    state->chosen = arena_alloc(&reader->arena, scan->file_count + 1, sizeof *state->chosen);
    for (size_t i = 0; i < (uris ? count : 1); i++)
        for (size_t k = 0; k < scan->file_count; k++)
            if (!uris || strcmp(uris[i], scan->files[k].entry->file.path) == 0)
                choose(reader, &scan->files[k]);
    return !uris || state->end == count || error_set(err, ERROR_CONFLICT, "a file has gone");
}

bool __wrap_table_reader_open_files(struct table_reader *reader, const struct job_site *site,
                                    struct metadata *metadata, const char *const *uris,
                                    size_t count, struct error *err)
{
    enum actor actor = act_as(ACTOR_CHECKER);
    bool ok = open_reader(reader, site->store, metadata, uris, count, err);
    act_as(actor);
    return ok;
}

bool __wrap_table_reader_open(struct table_reader *reader, const struct job_site *site,
                              struct metadata *metadata, bool with_kafka, struct error *err)
{
    assert(!with_kafka);
    return __wrap_table_reader_open_files(reader, site, metadata, NULL, 0, err);
}

void __wrap_table_reader_seek(struct table_reader *reader, size_t first, size_t count,
                              const int32_t *ids, size_t id_count)
{
    assert(!ids && id_count == 0);
    reader->scan->next = first;
    reader->scan->end = first + count;
}

/* The only list is of headers, which no record has. */
static void fill(const struct table_reader *reader, struct column *column,
                 const struct scanned_file *file, int64_t position)
{
    const struct field *field = column->field;
    uint32_t slot = reader->rows.count;
    if (field->type.id == TYPE_LIST) {
        column_open_list(column, slot);
        return;
    }
    if (field->type.id == TYPE_STRUCT) {
        column_open(column, slot);
        for (size_t i = 0; i < field->child_count; i++)
            fill(reader, &column->children[i], file, position);
        return;
    }
    struct value value = parquet_file_value(file->contents, field->id, position);
    if (value.is_null && reader->scan->fills_lineage && field->id == FIELD_ID_ROW_ID)
        value = (struct value){.integer = file->entry->file.first_row_id + position};
    if (value.is_null && field->id == FIELD_ID_LAST_UPDATED)
        value = (struct value){.integer = file->entry->sequence_number};
    column_put(column, slot, value);
}

bool __wrap_table_reader_next(struct table_reader *reader, struct error *err)
{
    (void)err;
    struct table_scan *state = reader->scan;
    struct rows *rows = &reader->rows;
    rows_truncate(rows, 0);
    for (; rows->count == 0 && state->next < state->end; state->next++) {
        const struct scanned_file *file = state->chosen[state->next];
        size_t count = (size_t)file->contents->row_count;
        int64_t *files = arena_alloc(&reader->arena, count, sizeof *files);
        int64_t *positions = arena_alloc(&reader->arena, count, sizeof *positions);
        for (uint32_t position = 0; position < count; position++) {
            if (roaring_bitmap_contains(file->deleted, position))
                continue;
            for (size_t i = 0; i < reader->schema->root.child_count; i++)
                fill(reader, &rows->root.children[i], file, position);
            files[rows->count] = (int64_t)state->next;
            positions[rows->count++] = position;
        }
        reader->files = files;
        reader->positions = positions;
    }
    return true;
}

void __wrap_table_reader_close(struct table_reader *reader)
{
    if (reader->scan)
        scan_free(&reader->scan->scan);
    rows_free(&reader->rows);
    schema_free(reader->schema);
    source_free(&reader->source);
    arena_free(&reader->arena);
}
