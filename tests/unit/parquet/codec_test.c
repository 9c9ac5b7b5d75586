#include "parquet/codec.h"

#include <zstd.h>

#include "support/test.h"

enum { PAGE_BYTES = 64 << 10 };

static size_t compress_and_check(struct compressor *compressor, enum page_content content,
                                 struct bytes page)
{
    static uint8_t back[PAGE_BYTES];
    struct bytes stored = compressor_run(compressor, content, page);
    assert_int_equal(ZSTD_decompress(back, sizeof back, stored.data, stored.size), page.size);
    assert_memory_equal(back, page.data, page.size);
    return stored.size;
}

static void fill_hex(uint8_t *page, size_t period, uint64_t *seed)
{
    for (size_t i = 0; i < PAGE_BYTES; i++)
        page[i] = i < period ? "0123456789abcdef"[test_random(seed) % 16] : page[i - period];
}

static void small_pages_are_valid_frames(void **state)
{
    (void)state;
    static uint8_t page[PAGE_BYTES];
    fill_hex(page, PAGE_BYTES, &(uint64_t){4});
    struct compressor compressor = {0};
    compressor_start(&compressor, PARQUET_ZSTD, 1);
    for (size_t size = 0; size < 300; size++)
        compress_and_check(&compressor, CONTENT_VALUES, bytes_make(page, size));
    compressor_free(&compressor);
}

static void repeats_are_found_again_after_random_pages(void **state)
{
    (void)state;
    static uint8_t page[PAGE_BYTES];
    struct bytes bytes = bytes_make(page, sizeof page);
    uint64_t seed = 5;
    struct compressor compressor = {0};
    compressor_start(&compressor, PARQUET_ZSTD, 1);
    for (int i = 0; i < 32; i++) {
        fill_hex(page, PAGE_BYTES, &seed);
        assert_in_range(compress_and_check(&compressor, CONTENT_VALUES, bytes), PAGE_BYTES / 2,
                        PAGE_BYTES * 6 / 10);
    }
    fill_hex(page, 1000, &seed);
    for (int i = 0; i < 3; i++)
        assert_in_range(compress_and_check(&compressor, CONTENT_VALUES, bytes), 500, 1000);
    assert_in_range(compress_and_check(&compressor, CONTENT_INDEXES, bytes), 500, PAGE_BYTES / 4);
    compressor_free(&compressor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_pages_are_valid_frames),
        cmocka_unit_test(repeats_are_found_again_after_random_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
