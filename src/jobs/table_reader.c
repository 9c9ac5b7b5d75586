#include "jobs/table_reader.h"

#include <stdlib.h>
#include <sys/param.h>

#include "jobs/chunk.h"
#include "parquet/check.h"
#include "sql/sandbox.h"
#include "sql/view.h"

enum {
    QUERY_FILES_MAX = 256,
    ROWS_SHARES = 64, /* of the site's memory, for one table_reader_next */
};

/* What the rows of a file inherit. */
struct lineage {
    bool is_known;
    int64_t first_row_id;
    int64_t sequence_number;
};

struct table_scan {
    size_t rows_bytes_max;
    struct map chosen;          /* a `struct choice` by URI */
    bool chooses;               /* otherwise every file is read */
    table_reader_filter *wants; /* or NULL */
    void *context;
    struct map lineages; /* by URI; empty unless they are to be filled in */
    bool fills_lineage;

    /* The columns that are read: the others of `rows` stay empty. */
    struct source_column *columns;
    size_t *column_indexes;
    size_t column_count;

    size_t next_file; /* for the next query */
    size_t end_file;
    size_t query_files;
    duckdb_result result;
    bool is_querying;
    size_t due_file; /* the place that the next row must have */
    int64_t due_position;

    duckdb_data_chunk chunk;
    uint32_t *picks; /* its rows that are not deleted, and their places */
    int64_t *files;
    int64_t *positions;
    size_t pick_count;
    size_t taken_count;
};

/* ---- Planning ---- */

static void add_lineage_column(struct schema *schema, const char *name, int32_t id)
{
    schema_add(schema, &schema->root, schema->root.child_count, bytes_of(name),
               (struct type){.id = TYPE_LONG})
        ->id = id;
}

static bool wants_file(void *context, const struct manifest_entry *entry)
{
    struct table_reader *reader = context;
    struct table_scan *scan = reader->scan;
    struct bytes uri = bytes_of(entry->file.path);
    if ((scan->chooses && !map_get(&scan->chosen, uri)) ||
        (scan->wants && !scan->wants(scan->context, entry)))
        return false;
    if (scan->fills_lineage) {
        struct lineage *lineage = arena_alloc(&reader->arena, 1, sizeof *lineage);
        *lineage = (struct lineage){entry->file.has_first_row_id, entry->file.first_row_id,
                                    entry->sequence_number};
        map_put(&scan->lineages, uri, lineage);
    }
    return true;
}

static void begin(struct table_reader *reader, const struct job_site *site,
                  struct metadata *metadata)
{
    *reader = (struct table_reader){
        .schema = schema_copy(metadata_schema(metadata)),
        .source = {
            .metadata = metadata, .wants = wants_file, .context = reader, .shows_places = true}};
    reader->source.filter = filter_group(&reader->arena, FILTER_AND);
    reader->scan = arena_alloc(&reader->arena, 1, sizeof *reader->scan);
    reader->scan->rows_bytes_max = site->memory_bytes / ROWS_SHARES;
    if (metadata_format_version(metadata) >= 3)
        add_lineage_column(reader->schema, COLUMN_ROW_ID, FIELD_ID_ROW_ID);
}

static bool plan(struct table_reader *reader, const struct job_site *site, struct error *err)
{
    struct duck_session *session = &reader->session;
    struct table_scan *scan = reader->scan;
    size_t count = reader->schema->root.child_count;
    scan->columns = arena_alloc(&reader->arena, count + 1, sizeof *scan->columns);
    scan->column_indexes = arena_alloc(&reader->arena, count + 1, sizeof *scan->column_indexes);
    rows_init(&reader->rows, reader->schema);
    TRY(sandbox_open(session, store_io(site->store), site->scratch_folder, site->memory_bytes,
                     false, err));
    /* Then DuckDB holds one row group at a time, and reads no chunk ahead: it measures its buffer
     * without the text of strings. */
    TRY(duck_run(session,
                 "SET threads = 1; SET preserve_insertion_order = false; "
                 "SET streaming_buffer_size = '1B'",
                 err));
    TRY(source_plan(&reader->source, session, site->store, &reader->arena, err));
    table_reader_seek(reader, 0, reader->source.file_count, NULL, 0);
    return true;
}

bool table_reader_open(struct table_reader *reader, const struct job_site *site,
                       struct metadata *metadata, bool with_kafka, struct error *err)
{
    begin(reader, site, metadata);
    struct field *kafka = field_find_child(&reader->schema->root, bytes_of(COLUMN_KAFKA));
    if (kafka && !with_kafka)
        schema_remove(kafka);
    return plan(reader, site, err);
}

bool table_reader_open_some(struct table_reader *reader, const struct job_site *site,
                            struct metadata *metadata, table_reader_filter *wants, void *context,
                            struct error *err)
{
    begin(reader, site, metadata);
    struct field *row_id = schema_find_id(reader->schema, FIELD_ID_ROW_ID);
    if (row_id)
        schema_remove(row_id);
    reader->scan->wants = wants;
    reader->scan->context = context;
    return plan(reader, site, err);
}

struct choice {
    struct source_file *file;
};

static bool put_in_order(struct table_reader *reader, struct choice *choices,
                         const char *const *uris, size_t count, struct error *err)
{
    struct source *source = &reader->source;
    for (size_t i = 0; i < source->file_count; i++) {
        struct choice *choice = map_get(&reader->scan->chosen, bytes_of(source->files[i]->uri));
        if (choice->file)
            return error_set(err, ERROR_CORRUPT, "the table lists \"%s\" twice", choice->file->uri);
        choice->file = source->files[i];
    }
    for (size_t i = 0; i < count; i++)
        if (!choices[i].file)
            return error_set(err, ERROR_CONFLICT, "the table does not have \"%s\"", uris[i]);
    for (size_t i = 0; i < count; i++) {
        source->files[i] = choices[i].file;
        source->files[i]->index = i;
    }
    return true;
}

struct stored_file {
    struct store *store;
    const char *uri;
};

static bool read_stored(void *context, uint64_t offset, size_t size, struct buffer *out,
                        struct error *err)
{
    const struct stored_file *file = context;
    struct store_range range = {
        .uri = file->uri, .offset = offset, .size = size, .out = buffer_extend(out, size)};
    return store_read(file->store, &range, 1, err);
}

/* DuckDB ignores the pages' checksums, and a rewrite would give a damaged value a good one. A
 * remote store has checksums of its own. */
static bool check_pages(const struct table_reader *reader, struct store *store, struct error *err)
{
    for (size_t i = 0; i < reader->source.file_count; i++) {
        struct stored_file file = {store, reader->source.files[i]->uri};
        struct parquet_input input = {.read = read_stored, .context = &file};
        int64_t row_count = 0;
        if (store_is_remote(file.uri) || (store_size(store, file.uri, &input.size_bytes, err) &&
                                          parquet_check(&input, &row_count, err)))
            continue;
        if (err->code == ERROR_CORRUPT)
            error_hint(err, "Put the file back from a backup. `tarn verify` checks all others.");
        return error_wrap(err, "\"%s\"", file.uri);
    }
    return true;
}

bool table_reader_open_files(struct table_reader *reader, const struct job_site *site,
                             struct metadata *metadata, const char *const *uris, size_t count,
                             struct error *err)
{
    begin(reader, site, metadata);
    struct table_scan *scan = reader->scan;
    scan->fills_lineage = metadata_format_version(metadata) >= 3;
    if (scan->fills_lineage)
        add_lineage_column(reader->schema, COLUMN_LAST_UPDATED, FIELD_ID_LAST_UPDATED);
    scan->chooses = uris != NULL;
    struct choice *choices = arena_alloc(&reader->arena, count + 1, sizeof *choices);
    for (size_t i = 0; uris && i < count; i++)
        map_put(&scan->chosen, bytes_of(uris[i]), &choices[i]);
    return plan(reader, site, err) && (!uris || put_in_order(reader, choices, uris, count, err)) &&
           check_pages(reader, site->store, err);
}

/* ---- Queries ---- */

static void end_query(struct table_scan *scan)
{
    if (scan->is_querying) {
        duck.destroy_data_chunk(&scan->chunk);
        duck.destroy_result(&scan->result);
    }
    scan->is_querying = false;
    scan->pick_count = scan->taken_count = 0;
}

static bool holds_any(const struct field *field, const int32_t *ids, size_t count)
{
    bool holds = false;
    for (size_t i = 0; i < count; i++)
        holds |= field->id == ids[i];
    for (size_t i = 0; !holds && i < field->child_count; i++)
        holds = holds_any(field->children[i], ids, count);
    return holds;
}

void table_reader_seek(struct table_reader *reader, size_t first, size_t count, const int32_t *ids,
                       size_t id_count)
{
    struct table_scan *scan = reader->scan;
    const struct field *root = &reader->schema->root;
    end_query(scan);
    scan->next_file = scan->due_file = first;
    scan->end_file = first + count;
    scan->due_position = 0;
    scan->query_files = QUERY_FILES_MAX;
    scan->column_count = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        if (ids && !holds_any(root->children[i], ids, id_count))
            continue;
        scan->column_indexes[scan->column_count] = i;
        scan->columns[scan->column_count++].field = root->children[i];
    }
}

/* Deleted rows are left out later, since DuckDB would copy the others to do that. */
static bool format_query(struct table_reader *reader, size_t count, struct buffer *sql,
                         struct error *err)
{
    struct table_scan *scan = reader->scan;
    struct source_file whole[QUERY_FILES_MAX];
    struct source_file *files[QUERY_FILES_MAX];
    for (size_t i = 0; i < count; i++) {
        whole[i] = *reader->source.files[scan->next_file + i];
        whole[i].deleted = NULL;
        files[i] = &whole[i];
    }
    struct source part = reader->source;
    part.files = files;
    part.file_count = count;
    part.columns = scan->columns;
    part.column_count = scan->column_count;
    sql->size = 0;
    return view_format_query(&reader->session, &part, sql, err);
}

/* Files of different layouts make a union, which does not keep their order. */
static bool start_query(struct table_reader *reader, struct error *err)
{
    struct table_scan *scan = reader->scan;
    size_t count = MIN(scan->query_files, scan->end_file - scan->next_file);
    struct buffer sql = {0};
    bool ok = format_query(reader, count, &sql, err);
    while (ok && count > 1 && strstr(buffer_string(&sql), " UNION ALL "))
        ok = format_query(reader, count /= 2, &sql, err);
    scan->is_querying =
        ok && duck_stream(&reader->session, buffer_string(&sql), &scan->result, err);
    buffer_free(&sql);
    scan->next_file += count;
    scan->query_files = MIN(2 * count, QUERY_FILES_MAX);
    return scan->is_querying;
}

/* ---- Rows ---- */

static void pass_finished_files(const struct table_reader *reader)
{
    struct table_scan *scan = reader->scan;
    while (scan->due_file < scan->next_file &&
           scan->due_position == reader->source.files[scan->due_file]->row_count) {
        scan->due_file++;
        scan->due_position = 0;
    }
}

static bool refuse_count(const struct table_reader *reader, size_t file, struct error *err)
{
    return error_set(err, ERROR_CORRUPT, "\"%s\" has another number of rows than its manifest says",
                     reader->source.files[file]->uri);
}

/* The chunk's rows from `first` to `end` are the ones that are due. */
static void pick_run(struct table_scan *scan, const roaring_bitmap_t *deleted, uint32_t first,
                     uint32_t end)
{
    roaring_uint32_iterator_t gone = {0};
    if (deleted && scan->due_position <= UINT32_MAX) {
        roaring_init_iterator(deleted, &gone);
        roaring_move_uint32_iterator_equalorlarger(&gone, (uint32_t)scan->due_position);
    }
    for (uint32_t row = first; row < end; row++, scan->due_position++) {
        if (gone.has_value && gone.current_value == scan->due_position) {
            roaring_advance_uint32_iterator(&gone);
            continue;
        }
        scan->files[scan->pick_count] = (int64_t)scan->due_file;
        scan->positions[scan->pick_count] = scan->due_position;
        scan->picks[scan->pick_count++] = row;
    }
}

static bool pick_rows(struct table_reader *reader, struct error *err)
{
    struct table_scan *scan = reader->scan;
    uint32_t count = (uint32_t)duck.data_chunk_get_size(scan->chunk);
    const int64_t *files = duck_column(scan->chunk, scan->column_count);
    const int64_t *positions = duck_column(scan->chunk, scan->column_count + 1);
    scan->picks = mem_resize(scan->picks, count + 1, sizeof *scan->picks);
    scan->files = mem_resize(scan->files, count + 1, sizeof *scan->files);
    scan->positions = mem_resize(scan->positions, count + 1, sizeof *scan->positions);
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        pass_finished_files(reader);
        if (files[first] != (int64_t)scan->due_file || positions[first] != scan->due_position)
            return refuse_count(reader, MIN((size_t)files[first], scan->due_file), err);
        const struct source_file *file = reader->source.files[scan->due_file];
        end = (uint32_t)MIN(count, first + file->row_count - scan->due_position);
        if (files[end - 1] != files[first])
            return refuse_count(reader, scan->due_file, err);
        pick_run(scan, file->deleted, first, end);
    }
    return true;
}

static bool fetch_chunk(struct table_reader *reader, struct error *err)
{
    struct table_scan *scan = reader->scan;
    scan->pick_count = scan->taken_count = 0;
    TRY(scan->is_querying || start_query(reader, err));
    duck.destroy_data_chunk(&scan->chunk);
    TRY(duck_fetch(&scan->result, &scan->chunk, err));
    if (scan->chunk)
        return pick_rows(reader, err);
    end_query(scan);
    pass_finished_files(reader);
    return scan->due_file == scan->next_file || refuse_count(reader, scan->due_file, err);
}

static void fill_lineage(struct table_reader *reader)
{
    struct rows *rows = &reader->rows;
    struct column *ids = &rows->root.children[reader->schema->root.child_count - 2];
    struct column *updates = ids + 1;
    column_seek(ids, rows->count);
    column_seek(updates, rows->count);
    const struct lineage *lineage = NULL;
    for (uint32_t row = 0; row < rows->count; row++) {
        if (!lineage || reader->files[row] != reader->files[row - 1])
            lineage = map_get(&reader->scan->lineages,
                              bytes_of(reader->source.files[reader->files[row]]->uri));
        if (lineage->is_known && !ids->valid[row]) {
            ((int64_t *)ids->values)[row] = lineage->first_row_id + reader->positions[row];
            ids->valid[row] = 1;
            ids->null_count--;
        }
        if (lineage->is_known && !updates->valid[row]) {
            ((int64_t *)updates->values)[row] = lineage->sequence_number;
            updates->valid[row] = 1;
            updates->null_count--;
        }
    }
}

bool table_reader_next(struct table_reader *reader, struct error *err)
{
    struct table_scan *scan = reader->scan;
    rows_truncate(&reader->rows, 0);
    while (scan->taken_count == scan->pick_count) {
        if (!scan->is_querying && scan->next_file == scan->end_file)
            return true;
        TRY(fetch_chunk(reader, err));
    }
    size_t first = scan->taken_count;
    struct chunk_part part = {.chunk = scan->chunk,
                              .picks = scan->picks + first,
                              .count = scan->pick_count - first,
                              .columns = scan->column_indexes,
                              .column_count = scan->column_count};
    TRY(chunk_to_rows(&part, scan->rows_bytes_max, &reader->rows, err));
    scan->taken_count += reader->rows.count;
    reader->files = scan->files + first;
    reader->positions = scan->positions + first;
    if (scan->fills_lineage)
        fill_lineage(reader);
    return true;
}

void table_reader_close(struct table_reader *reader)
{
    struct table_scan *scan = reader->scan;
    if (scan) {
        end_query(scan);
        map_free(&scan->chosen, NULL);
        map_free(&scan->lineages, NULL);
        free(scan->picks);
        free(scan->files);
        free(scan->positions);
    }
    duck_close(&reader->session);
    rows_free(&reader->rows);
    schema_free(reader->schema);
    source_free(&reader->source);
    arena_free(&reader->arena);
}

/* ---- What cannot be rewritten ---- */

/* Such a struct also stands for any type that tarn does not have. */
static bool has_empty_struct(const struct field *field)
{
    bool found = field->parent && field->type.id == TYPE_STRUCT && field->child_count == 0;
    for (size_t i = 0; !found && i < field->child_count; i++)
        found = has_empty_struct(field->children[i]);
    return found;
}

bool table_reader_check_lossless(const struct metadata *metadata, struct error *err)
{
    const char *reason = NULL;
    if (metadata_format_version(metadata) < 2)
        reason = "it has format version 1";
    else if (metadata_property(metadata, "encryption.key-id"))
        reason = "it is encrypted";
    else if (has_empty_struct(&metadata_schema(metadata)->root))
        reason = "a column has a type that tarn cannot write";
    return !reason || error_set(err, ERROR_UNSUPPORTED, "%s", reason);
}
