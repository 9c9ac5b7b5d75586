#include "sql/sieve.h"

#include <stdlib.h>

enum { POSITIONS_AT_ONCE = 256 };

/* DuckDB's threads share it, and may do so until the database closes. */
struct sieve {
    size_t count;
    roaring_bitmap_t *deleted[];
};

static void sieve_free(void *freed)
{
    struct sieve *sieve = freed;
    for (size_t i = 0; i < sieve->count; i++)
        roaring_bitmap_free(sieve->deleted[i]);
    free(sieve);
}

/* Unless a filter has thinned them, a chunk's rows are neighbours in one file. */
static bool is_run(const uint64_t *files, const int64_t *rows, idx_t count)
{
    uint64_t differences = 0;
    for (idx_t i = 0; i < count; i++)
        differences |= (files[i] ^ files[0]) | ((uint64_t)rows[i] - (uint64_t)rows[0] - i);
    return differences == 0;
}

static void sift_run(const roaring_bitmap_t *deleted, uint32_t first, idx_t count, bool *keeps)
{
    uint32_t positions[POSITIONS_AT_ONCE];
    roaring_uint32_iterator_t iterator;
    memset(keeps, true, count);
    roaring_init_iterator(deleted, &iterator);
    roaring_move_uint32_iterator_equalorlarger(&iterator, first);
    while (iterator.has_value && iterator.current_value - first < count) {
        uint32_t read = roaring_read_uint32_iterator(&iterator, positions, POSITIONS_AT_ONCE);
        for (uint32_t i = 0; i < read && positions[i] - first < count; i++)
            keeps[positions[i] - first] = false;
    }
}

/* A query can call this by name, so no argument is trusted. */
static void sift(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output)
{
    const struct sieve *sieve = duck.scalar_function_get_extra_info(info);
    const uint64_t *files = duck_column(input, 0);
    const int64_t *rows = duck_column(input, 1);
    bool *keeps = duck.vector_get_data(output);
    idx_t count = duck.data_chunk_get_size(input);
    if (count > 0 && files[0] < sieve->count && is_run(files, rows, count)) {
        sift_run(sieve->deleted[files[0]], (uint32_t)rows[0], count, keeps);
        return;
    }
    for (idx_t i = 0; i < count; i++)
        keeps[i] = files[i] < sieve->count &&
                   !roaring_bitmap_contains(sieve->deleted[files[i]], (uint32_t)rows[i]);
}

static bool register_sieve(struct duck_session *session, const char *name, struct sieve *sieve)
{
    duckdb_logical_type types[] = {duck.create_logical_type(DUCKDB_TYPE_UBIGINT),
                                   duck.create_logical_type(DUCKDB_TYPE_BIGINT),
                                   duck.create_logical_type(DUCKDB_TYPE_BOOLEAN)};
    duckdb_scalar_function function = duck.create_scalar_function();
    duck.scalar_function_set_name(function, name);
    duck.scalar_function_add_parameter(function, types[0]);
    duck.scalar_function_add_parameter(function, types[1]);
    duck.scalar_function_set_return_type(function, types[2]);
    duck.scalar_function_set_extra_info(function, sieve, sieve_free);
    duck.scalar_function_set_function(function, sift);
    bool ok = duck.register_scalar_function(session->connection, function) == DuckDBSuccess;
    duck.destroy_scalar_function(&function);
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        duck.destroy_logical_type(&types[i]);
    return ok;
}

bool sieve_format(struct duck_session *session, struct source_file *const *files, size_t count,
                  struct buffer *sql, struct error *err)
{
    struct sieve *sieve = mem_alloc(sizeof *sieve + count * sizeof(roaring_bitmap_t *));
    sieve->count = count;
    for (size_t i = 0; i < count; i++)
        sieve->deleted[i] = roaring_bitmap_copy(files[i]->deleted);
    char *name = mem_printf("not_deleted_%u", ++session->function_count);
    buffer_printf(sql, "%s(file_index, file_row_number)", name);
    bool ok = register_sieve(session, name, sieve) || duck_fail(NULL, err);
    free(name);
    return ok;
}
