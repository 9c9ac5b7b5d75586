#include <stdlib.h>

#include "base/memory.h"
#include "parquet/chunks.h"
#include "parquet/fixture.h"
#include "parquet/parquet.h"

enum { GROUPS = 20, COLUMNS = 2, GROUP_ROWS = 50 };

/* Returns the footer, and gives where the row groups end. */
static struct bytes write_file(struct buffer *file, size_t *data_end)
{
    struct rows rows;
    struct column *columns = fixture_init(&rows, "a long, b string");
    for (; rows.count < GROUPS * GROUP_ROWS; rows.count++) {
        column_put(&columns[0], rows.count, (struct value){.integer = rows.count});
        column_put(&columns[1], rows.count, (struct value){.bytes = bytes_of("same")});
    }
    struct parquet_encoder *encoder = parquet_encoder_new();
    struct parquet_placement groups[GROUPS];
    struct error err;
    buffer_text(file, "PAR1");
    for (uint32_t i = 0; i < GROUPS; i++) {
        groups[i].offset = file->size;
        assert_ok(parquet_encode(encoder, &(struct parquet_options){0}, &rows, i * GROUP_ROWS,
                                 GROUP_ROWS, parquet_buffer_sink(file), &groups[i].group, &err),
                  &err);
    }
    *data_end = file->size;
    parquet_footer(rows.schema, groups, GROUPS, file);
    for (size_t i = 0; i < GROUPS; i++)
        parquet_group_release(groups[i].group);
    parquet_encoder_free(encoder);
    fixture_free(&rows);
    size_t size = parquet_footer_size(buffer_bytes(file));
    return bytes_make(file->data + file->size - PARQUET_END_BYTES - size, size);
}

static void chunks_cover_the_row_groups(void **state)
{
    (void)state;
    struct buffer file = {0};
    size_t data_end = 0;
    struct bytes footer = write_file(&file, &data_end);
    struct parquet_chunk *chunks = NULL;
    assert_int_equal(parquet_find_chunks(footer, file.size, &chunks), GROUPS * COLUMNS);
    uint64_t offset = strlen("PAR1");
    for (size_t i = 0; i < (size_t)GROUPS * COLUMNS; i++) {
        assert_int_equal(chunks[i].offset, offset);
        assert_int_equal(chunks[i].group, i / COLUMNS);
        assert_int_equal(chunks[i].column, chunks[i % COLUMNS].column);
        offset += chunks[i].size;
    }
    assert_int_equal(offset, data_end);
    assert_int_not_equal(chunks[0].column, chunks[1].column);
    assert_int_equal(parquet_footer_size(bytes_make(file.data, file.size - 1)), 0);
    free(chunks);
    buffer_free(&file);
}

static void a_damaged_footer_gives_only_chunks_within_the_file(void **state)
{
    (void)state;
    struct buffer file = {0};
    size_t data_end = 0;
    struct bytes footer = write_file(&file, &data_end);
    for (uint64_t round = 0, random = 1; round < 2000; round++) {
        size_t size = round % 2 ? footer.size : 1 + test_random(&random) % footer.size;
        char *copy = mem_copy(footer.data, size);
        copy[test_random(&random) % size] = (char)test_random(&random);
        struct parquet_chunk *chunks = NULL;
        size_t count = parquet_find_chunks(bytes_make(copy, size), file.size, &chunks);
        for (size_t i = 0; i < count; i++)
            assert_in_range(chunks[i].offset + chunks[i].size, chunks[i].offset + 1, file.size);
        free(chunks);
        free(copy);
    }
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_cover_the_row_groups),
        cmocka_unit_test(a_damaged_footer_gives_only_chunks_within_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
