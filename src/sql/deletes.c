#include "sql/deletes.h"

#include <stdlib.h>

#include "iceberg/puffin.h"

enum { POSITIONS_AT_ONCE = 2048 };

enum delete_form { FORM_VECTOR, FORM_ONE_FILE, FORM_ANY_FILES };

struct delete_entry {
    enum delete_form form;
    struct data_file file;      /* only its path, size and place in a Puffin file */
    struct source_file *target; /* NULL for FORM_ANY_FILES */
    const void *partition;
    int64_t sequence_number;
};

/* Gives what stands for the file's partition: NULL if no data file has it, unless `adds`. */
static const void *find_partition(struct deletes *deletes, const struct data_file *file, bool adds)
{
    struct buffer key = {0};
    buffer_append(&key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&key, file->partition.data, file->partition.size);
    void *partition = map_get(&deletes->partitions, buffer_bytes(&key));
    if (!partition && adds) {
        partition = arena_alloc(deletes->arena, 1, 1);
        map_put(&deletes->partitions, buffer_bytes(&key), partition);
    }
    buffer_free(&key);
    return partition;
}

void deletes_add_data(struct deletes *deletes, struct source_file *file,
                      const struct manifest_entry *entry)
{
    file->partition = find_partition(deletes, &entry->file, true);
    file->sequence_number = entry->sequence_number;
    map_put(&deletes->files, bytes_of(file->uri), file);
}

static bool applies(const struct delete_entry *entry, const struct source_file *file)
{
    return file && !file->has_vector && file->partition == entry->partition &&
           file->sequence_number <= entry->sequence_number;
}

bool deletes_add(struct deletes *deletes, const struct manifest_entry *entry, struct error *err)
{
    const struct data_file *file = &entry->file;
    struct delete_entry chosen = {.form = FORM_ANY_FILES,
                                  .partition = find_partition(deletes, file, false),
                                  .sequence_number = entry->sequence_number};
    if (file->content == FILE_EQUALITY_DELETES)
        return error_set(err, ERROR_UNSUPPORTED, "it has equality deletes, which SQL cannot apply");
    struct bytes target = data_file_target(file);
    if (target.data) {
        chosen.form = data_file_is_vector(file) ? FORM_VECTOR : FORM_ONE_FILE;
        chosen.target = map_get(&deletes->files, target);
    }
    if (target.data ? !applies(&chosen, chosen.target) : !chosen.partition)
        return true;
    if (chosen.form != FORM_VECTOR)
        TRY(source_check_format(file, err));
    chosen.file = (struct data_file){.path = arena_strdup(deletes->arena, file->path),
                                     .record_count = file->record_count,
                                     .size_bytes = file->size_bytes,
                                     .content_offset = file->content_offset,
                                     .content_size_bytes = file->content_size_bytes};
    *ARRAY_PUSH(deletes->chosen, deletes->chosen_count) = chosen;
    return true;
}

static bool read_vectors(struct deletes *deletes, struct error *err)
{
    struct puffin_reader reader = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < deletes->chosen_count; i++) {
        const struct delete_entry *entry = &deletes->chosen[i];
        if (entry->form != FORM_VECTOR)
            continue;
        struct source_file *file = entry->target;
        ok = file->has_vector
                 ? error_set(err, ERROR_CORRUPT, "\"%s\" has two deletion vectors", file->uri)
                 : puffin_read_vector(&reader, deletes->store, &entry->file, &file->deleted, err);
        file->has_vector = true;
    }
    puffin_reader_free(&reader);
    return ok;
}

/* A query over delete files of one form. */
struct reading {
    struct deletes *deletes;
    enum delete_form form;
    const struct delete_entry **entries; /* by DuckDB's file_index */
    size_t entry_count;
};

enum { AT_FILE_INDEX, AT_POSITION, AT_PATH };

static void add_positions(struct source_file *file, const int64_t *positions, size_t count)
{
    uint32_t narrow[POSITIONS_AT_ONCE];
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        narrow[kept] = (uint32_t)positions[i];
        kept += positions[i] >= 0 && positions[i] < file->row_count;
    }
    if (!file->deleted)
        file->deleted = roaring_bitmap_create();
    roaring_bitmap_add_many(file->deleted, kept, narrow);
}

/* Paths from one dictionary entry are equal without a look at their text. */
static bool is_same_path(const duckdb_string_t *paths, idx_t a, idx_t b)
{
    return memcmp(&paths[a], &paths[b], sizeof *paths) == 0 ||
           bytes_equal(duck_bytes(paths, a), duck_bytes(paths, b));
}

static void take_chunk(const struct reading *reading, duckdb_data_chunk chunk)
{
    const uint64_t *indexes = duck_column(chunk, AT_FILE_INDEX);
    const int64_t *positions = duck_column(chunk, AT_POSITION);
    const duckdb_string_t *paths =
        reading->form == FORM_ANY_FILES ? duck_column(chunk, AT_PATH) : NULL;
    idx_t count = duck.data_chunk_get_size(chunk);
    for (idx_t start = 0, end = 0; start < count; start = end) {
        while (end < count && end - start < POSITIONS_AT_ONCE && indexes[end] == indexes[start] &&
               (!paths || is_same_path(paths, start, end)))
            end++;
        const struct delete_entry *entry = reading->entries[indexes[start]];
        struct source_file *file =
            paths ? map_get(&reading->deletes->files, duck_bytes(paths, start)) : entry->target;
        if (applies(entry, file))
            add_positions(file, positions + start, end - start);
    }
}

static bool format_query(struct reading *reading, struct buffer *sql, struct error *err)
{
    const struct deletes *deletes = reading->deletes;
    bool has_paths = reading->form == FORM_ANY_FILES;
    buffer_printf(sql, "SELECT file_index::UBIGINT, pos%s FROM read_parquet([",
                  has_paths ? ", path" : "");
    for (size_t i = 0; i < deletes->chosen_count; i++) {
        const struct delete_entry *entry = &deletes->chosen[i];
        const char *path = NULL;
        if (entry->form != reading->form)
            continue;
        TRY(store_local_path(deletes->store, entry->file.path, &path, err));
        duck_quote_path(sql, path);
        buffer_text(sql, ", ");
        *ARRAY_PUSH(reading->entries, reading->entry_count) = entry;
    }
    buffer_printf(sql,
                  "], hive_partitioning = false, schema = MAP {"
                  "%d: {name: 'pos', type: 'BIGINT', default_value: NULL}, "
                  "%d: {name: 'path', type: 'VARCHAR', default_value: NULL}}) "
                  "WHERE pos IS NOT NULL%s",
                  FIELD_ID_DELETE_POSITION, FIELD_ID_DELETE_PATH,
                  has_paths ? " AND path IS NOT NULL" : "");
    return true;
}

static bool run_query(const struct reading *reading, struct duck_session *session, const char *sql,
                      struct error *err)
{
    duckdb_result result;
    duckdb_data_chunk chunk = NULL;
    TRY(duck_stream(session, sql, &result, err));
    bool ok;
    while ((ok = duck_fetch(&result, &chunk, err)) && chunk) {
        take_chunk(reading, chunk);
        duck.destroy_data_chunk(&chunk);
    }
    duck.destroy_result(&result);
    return ok;
}

static bool read_positions(struct deletes *deletes, struct duck_session *session,
                           enum delete_form form, struct error *err)
{
    struct reading reading = {.deletes = deletes, .form = form};
    struct buffer sql = {0};
    bool ok = format_query(&reading, &sql, err) &&
              (reading.entry_count == 0 || run_query(&reading, session, buffer_string(&sql), err));
    buffer_free(&sql);
    free(reading.entries);
    return ok;
}

bool deletes_read(struct deletes *deletes, struct duck_session *session, struct error *err)
{
    return read_vectors(deletes, err) && read_positions(deletes, session, FORM_ONE_FILE, err) &&
           read_positions(deletes, session, FORM_ANY_FILES, err);
}

void deletes_free(struct deletes *deletes)
{
    map_free(&deletes->files, NULL);
    map_free(&deletes->partitions, NULL);
    free(deletes->chosen);
}
