#include "parquet/rle.h"

#include <stdlib.h>

#include "base/memory.h"
#include "parquet/fixture.h"

static void packs_from_the_lowest_bit_and_folds_runs(void **state)
{
    (void)state;
    uint16_t numbers[208] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t i = 8; i < ARRAY_COUNT(numbers); i++)
        numbers[i] = 5;
    struct buffer out = {0};
    rle_encode(numbers, ARRAY_COUNT(numbers), 3, &out);
    assert_true(bytes_equal(buffer_bytes(&out), bytes_of("\x03\x88\xc6\xfa\x90\x03\x05")));
    buffer_free(&out);
}

static void any_numbers_come_back(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (unsigned round = 0; round < 640; round++) {
        unsigned width = 1 + round % 16;
        size_t count = test_random(&seed) % (round % 3 ? 40 : 1500);
        uint64_t run_size = 1 + test_random(&seed) % 2 * (test_random(&seed) % 50);
        uint16_t *numbers = mem_zalloc(count, sizeof *numbers);
        for (size_t i = 0; i < count; i++)
            numbers[i] = i && test_random(&seed) % run_size ? numbers[i - 1]
                                                            : test_random(&seed) % (1U << width);
        struct buffer out = {0};
        rle_encode(numbers, count, width, &out);
        assert_rle(buffer_bytes(&out), width, numbers, count);
        buffer_free(&out);
        free(numbers);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packs_from_the_lowest_bit_and_folds_runs),
        cmocka_unit_test(any_numbers_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
