#include "sql/deletes.h"

#include <stdlib.h>

#include "iceberg/puffin.h"
#include "sql/reach.h"
#include "storage/ahead.h"

enum delete_form { FORM_VECTOR, FORM_ONE_FILE, FORM_ANY_FILES };

struct delete_entry {
    enum delete_form form;
    struct data_file file;      /* only its path, size and place in a Puffin file */
    struct source_file *target; /* NULL for FORM_ANY_FILES */
    const char *path;           /* for DuckDB, unless it is a vector */
    const struct source_partition *partition;
    int64_t sequence_number;
};

static const struct partition_spec *keep_spec(struct deletes *deletes,
                                              const struct partition_spec *spec)
{
    struct partition_spec *kept = map_get(&deletes->specs, MAP_KEY(spec->id));
    if (!kept) {
        kept = memcpy(arena_alloc(deletes->arena, 1, sizeof *kept), spec, sizeof *kept);
        map_put(&deletes->specs, MAP_KEY(spec->id), kept);
    }
    return kept;
}

/* If no data file so far has the file's partition, adds it under `spec`, unless that is NULL. */
static struct source_partition *find_partition(struct deletes *deletes,
                                               const struct data_file *file,
                                               const struct partition_spec *spec)
{
    struct buffer key = {0};
    buffer_append(&key, &file->spec_id, sizeof file->spec_id);
    buffer_append(&key, file->partition.data, file->partition.size);
    struct source_partition *partition = map_get(&deletes->partitions, buffer_bytes(&key));
    if (!partition && spec) {
        size_t size = file->partition.size;
        partition = arena_alloc(deletes->arena, 1, sizeof *partition);
        *partition = (struct source_partition){
            keep_spec(deletes, spec),
            bytes_make(arena_copy(deletes->arena, file->partition.data, size), size),
            deletes->partitions.count, INT64_MAX};
        map_put(&deletes->partitions, buffer_bytes(&key), partition);
    }
    buffer_free(&key);
    return partition;
}

void deletes_add_data(struct deletes *deletes, struct source_file *file,
                      const struct partition_spec *spec, const struct manifest_entry *entry)
{
    struct source_partition *partition = find_partition(deletes, &entry->file, spec);
    file->partition = partition;
    file->sequence_number = entry->sequence_number;
    if (file->sequence_number < partition->min_sequence_number)
        partition->min_sequence_number = file->sequence_number;
    if (file->sequence_number < deletes->min_sequence_number || deletes->files.count == 0)
        deletes->min_sequence_number = file->sequence_number;
    map_put(&deletes->files, bytes_of(file->uri), file);
}

/* Gives the path by which DuckDB will read the file. `uri` is a lasting copy of the file's. */
static bool locate(struct deletes *deletes, const struct data_file *file, const char *uri,
                   const char **path, struct error *err)
{
    TRY(source_check_format(file, err));
    struct data_file lasting = {.path = uri, .size_bytes = file->size_bytes};
    return reach_locate(deletes->source->reach, deletes->session, deletes->store, &lasting, deletes,
                        path, err);
}

static bool add_equality(struct deletes *deletes, const struct partition_spec *spec,
                         const struct manifest_entry *entry, struct error *err)
{
    bool is_global = partition_spec_is_void(spec);
    const struct source_partition *partition =
        find_partition(deletes, &entry->file, is_global ? spec : NULL);
    if (!partition || entry->sequence_number <= (is_global ? deletes->min_sequence_number
                                                           : partition->min_sequence_number))
        return true;
    struct source_file file = {.uri = arena_strdup(deletes->arena, entry->file.path),
                               .row_count = entry->file.record_count,
                               .partition = partition,
                               .sequence_number = entry->sequence_number};
    TRY(locate(deletes, &entry->file, file.uri, &file.path, err));
    equality_add(&deletes->equalities, &file, &entry->file, is_global);
    return true;
}

static bool applies(const struct delete_entry *entry, const struct source_file *file)
{
    return file && !file->has_vector && file->partition == entry->partition &&
           file->sequence_number <= entry->sequence_number;
}

bool deletes_add(struct deletes *deletes, const struct partition_spec *spec,
                 const struct manifest_entry *entry, struct error *err)
{
    const struct data_file *file = &entry->file;
    if (file->content == FILE_EQUALITY_DELETES)
        return add_equality(deletes, spec, entry, err);
    struct delete_entry chosen = {.form = FORM_ANY_FILES,
                                  .partition = find_partition(deletes, file, NULL),
                                  .sequence_number = entry->sequence_number};
    struct bytes target = data_file_target(file);
    if (target.data) {
        chosen.form = data_file_is_vector(file) ? FORM_VECTOR : FORM_ONE_FILE;
        chosen.target = map_get(&deletes->files, target);
    }
    if (target.data ? !applies(&chosen, chosen.target) : !chosen.partition)
        return true;
    chosen.file = (struct data_file){.path = arena_strdup(deletes->arena, file->path),
                                     .record_count = file->record_count,
                                     .size_bytes = file->size_bytes,
                                     .content_offset = file->content_offset,
                                     .content_size_bytes = file->content_size_bytes};
    if (chosen.form != FORM_VECTOR)
        TRY(locate(deletes, file, chosen.file.path, &chosen.path, err));
    *ARRAY_PUSH(deletes->chosen, deletes->chosen_count) = chosen;
    return true;
}

/* Fetches the Puffin files of the entries from `*next` on, and moves that past them. */
static bool fetch_vectors(const struct deletes *deletes, size_t *next, struct error *err)
{
    struct store_ahead ahead = {.store = deletes->store};
    for (bool has_room = true; has_room && *next < deletes->chosen_count;) {
        const struct delete_entry *entry = &deletes->chosen[(*next)++];
        if (entry->form == FORM_VECTOR)
            has_room = store_ahead_add(&ahead, entry->file.path, entry->file.size_bytes);
    }
    return store_ahead_fetch(&ahead, err);
}

static bool read_vectors(struct deletes *deletes, struct error *err)
{
    struct puffin_reader reader = {0};
    bool ok = true;
    for (size_t i = 0, fetched = 0; ok && i < deletes->chosen_count; i++) {
        const struct delete_entry *entry = &deletes->chosen[i];
        ok = i < fetched || fetch_vectors(deletes, &fetched, err);
        if (!ok || entry->form != FORM_VECTOR)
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

/* Paths from one dictionary entry are equal without a look at their text. */
static bool is_same_path(const duckdb_string_t *paths, idx_t a, idx_t b)
{
    return memcmp(&paths[a], &paths[b], sizeof *paths) == 0 ||
           bytes_equal(duck_bytes(paths, a), duck_bytes(paths, b));
}

static void take_chunk(void *context, duckdb_data_chunk chunk)
{
    const struct reading *reading = context;
    const uint64_t *indexes = duck_column(chunk, AT_FILE_INDEX);
    const int64_t *positions = duck_column(chunk, AT_POSITION);
    const duckdb_string_t *paths =
        reading->form == FORM_ANY_FILES ? duck_column(chunk, AT_PATH) : NULL;
    idx_t count = duck.data_chunk_get_size(chunk);
    for (idx_t start = 0, end = 0; start < count; start = end) {
        while (end < count && indexes[end] == indexes[start] &&
               (!paths || is_same_path(paths, start, end)))
            end++;
        const struct delete_entry *entry = reading->entries[indexes[start]];
        struct source_file *file =
            paths ? map_get(&reading->deletes->files, duck_bytes(paths, start)) : entry->target;
        if (applies(entry, file))
            source_file_delete(file, positions + start, end - start);
    }
}

static void format_query(struct reading *reading, struct buffer *sql)
{
    const struct deletes *deletes = reading->deletes;
    bool has_paths = reading->form == FORM_ANY_FILES;
    buffer_printf(sql, "SELECT file_index::UBIGINT, pos%s FROM read_parquet([",
                  has_paths ? ", path" : "");
    for (size_t i = 0; i < deletes->chosen_count; i++) {
        const struct delete_entry *entry = &deletes->chosen[i];
        if (entry->form != reading->form)
            continue;
        duck_quote_path(sql, entry->path);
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
}

static bool read_positions(struct deletes *deletes, struct duck_session *session,
                           enum delete_form form, struct error *err)
{
    struct reading reading = {.deletes = deletes, .form = form};
    struct buffer sql = {0};
    format_query(&reading, &sql);
    bool ok = reading.entry_count == 0 ||
              duck_each(session, buffer_string(&sql), take_chunk, &reading, err);
    buffer_free(&sql);
    free(reading.entries);
    return ok;
}

bool deletes_read(struct deletes *deletes, struct error *err)
{
    struct duck_session *session = deletes->session;
    return read_vectors(deletes, err) && read_positions(deletes, session, FORM_ONE_FILE, err) &&
           read_positions(deletes, session, FORM_ANY_FILES, err) &&
           equality_apply(&deletes->equalities, deletes->source, session, err);
}

void deletes_free(struct deletes *deletes)
{
    map_free(&deletes->files, NULL);
    map_free(&deletes->partitions, NULL);
    map_free(&deletes->specs, NULL);
    equalities_free(&deletes->equalities);
    free(deletes->chosen);
}
