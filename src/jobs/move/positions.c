#include "jobs/move/positions.h"

#include <stdlib.h>

#include "table/ledger_deletes.h"

enum { GROUP_ROWS = 1 << 17 };

struct deleted {
    const char *uri;
    struct buffer positions; /* of int64_t */
};

struct rewrite {
    struct map by_path; /* as positions_read gives it */
    struct arena arena;
    struct schema *schema;
    struct rows rows;
    struct parquet_placement *groups;
    size_t group_count;
};

static void take_chunk(void *context, duckdb_data_chunk chunk)
{
    struct map *by_path = context;
    const void *paths = duck_column(chunk, 0);
    const int64_t *positions = duck_column(chunk, 1);
    for (idx_t row = 0; row < duck.data_chunk_get_size(chunk); row++) {
        struct bytes path = duck_bytes(paths, row);
        struct buffer *file = map_get(by_path, path);
        if (!file)
            map_put(by_path, path, file = mem_zalloc(1, sizeof *file));
        buffer_append(file, &positions[row], sizeof *positions);
    }
}

/* DuckDB reads only files, and this one may have come from S3. */
static bool spill(struct io *io, const char *path, struct bytes bytes, struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_WRITE | IO_CREATE, &file, err));
    bool ok = io->write(io, file, 0, bytes, err) && io->truncate(io, file, bytes.size, err);
    io->close(io, file);
    return ok;
}

bool positions_read(struct positions *positions, struct bytes file, struct map *out,
                    struct error *err)
{
    if (file.size < PARQUET_MAGIC_BYTES ||
        memcmp(file.data, PARQUET_MAGIC, PARQUET_MAGIC_BYTES) != 0)
        return error_set(err, ERROR_CORRUPT, "it is not a Parquet file");
    /* The cache would take each file for the one that had its name before. */
    TRY(positions->session.database ||
        (duck_open(&positions->session, err) &&
         duck_run(&positions->session, "SET enable_external_file_cache = false; SET threads = 1",
                  err)));
    char *path = mem_printf("%s/deletes", positions->scratch_folder);
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT coalesce(path, error('a path is null')), "
                      "coalesce(pos, error('a position is null')) FROM read_parquet(");
    duck_quote_path(&sql, path);
    buffer_printf(&sql,
                  ", hive_partitioning = false, schema = MAP {"
                  "%d: {name: 'path', type: 'VARCHAR', default_value: NULL}, "
                  "%d: {name: 'pos', type: 'BIGINT', default_value: NULL}})",
                  FIELD_ID_DELETE_PATH, FIELD_ID_DELETE_POSITION);
    bool ok = spill(positions->io, path, file, err) &&
              duck_each(&positions->session, buffer_string(&sql), take_chunk, out, err);
    struct error ignored; /* The scratch folder is emptied in the end. */
    positions->io->remove(positions->io, path, &ignored);
    free(path);
    buffer_free(&sql);
    return ok;
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct deleted *)a)->uri, ((const struct deleted *)b)->uri);
}

static bool end_group(struct rewrite *rewrite, struct parquet_encoder *encoder, size_t start,
                      struct buffer *out, struct error *err)
{
    static const struct parquet_options options = {.whole_bounds = true};
    struct parquet_placement group = {.offset = out->size - start};
    if (rewrite->rows.count == 0)
        return true;
    TRY(parquet_encode(encoder, &options, &rewrite->rows, 0, rewrite->rows.count,
                       parquet_buffer_sink(out), &group.group, err));
    *ARRAY_PUSH(rewrite->groups, rewrite->group_count) = group;
    rows_truncate(&rewrite->rows, 0);
    return true;
}

static bool write_deletes(struct rewrite *rewrite, struct relocator *relocator,
                          struct parquet_encoder *encoder, struct buffer *out, struct error *err)
{
    size_t count = rewrite->by_path.count;
    struct deleted *files = arena_alloc(&rewrite->arena, count + 1, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        struct relocated moved;
        const struct map_entry *at = &rewrite->by_path.entries[i];
        files[i] = (struct deleted){(const char *)at->key.data, *(struct buffer *)at->value};
        TRY(relocator_follow(relocator, (struct reference){REFERENCE_NAME, files[i].uri, INT64_MAX},
                             &moved, err));
        files[i].uri = moved.uri ? moved.uri : files[i].uri;
    }
    qsort(files, count, sizeof *files, compare_files);
    struct rows *rows = &rewrite->rows;
    size_t start = out->size;
    buffer_text(out, PARQUET_MAGIC);
    for (const struct deleted *file = files; file < files + count; file++) {
        struct bytes uri = bytes_of(file->uri);
        for (size_t at = 0; at < file->positions.size; at += sizeof(int64_t)) {
            int64_t position;
            memcpy(&position, file->positions.data + at, sizeof position);
            column_put_bytes(&rows->root.children[0], rows->count, uri);
            column_put_i64(&rows->root.children[1], rows->count++, position);
            TRY(rows->count < GROUP_ROWS || end_group(rewrite, encoder, start, out, err));
        }
    }
    TRY(end_group(rewrite, encoder, start, out, err));
    parquet_footer(rewrite->schema, rewrite->groups, rewrite->group_count, out);
    return true;
}

static void free_deleted(void *value)
{
    buffer_free(value);
    free(value);
}

void positions_free_read(struct map *by_path)
{
    map_free(by_path, free_deleted);
}

bool positions_relocate(struct positions *positions, struct relocator *relocator, struct bytes file,
                        struct buffer *out, struct error *err)
{
    struct rewrite rewrite = {.schema = position_deletes_schema()};
    rows_init(&rewrite.rows, rewrite.schema);
    if (!positions->encoder)
        positions->encoder = parquet_encoder_new();
    bool ok = positions_read(positions, file, &rewrite.by_path, err) &&
              write_deletes(&rewrite, relocator, positions->encoder, out, err);
    for (size_t i = 0; i < rewrite.group_count; i++)
        parquet_group_release(rewrite.groups[i].group);
    free(rewrite.groups);
    rows_free(&rewrite.rows);
    schema_free(rewrite.schema);
    positions_free_read(&rewrite.by_path);
    arena_free(&rewrite.arena);
    return ok;
}

void positions_free(struct positions *positions)
{
    duck_close(&positions->session);
    parquet_encoder_free(positions->encoder);
}
