/* The parts of a materialized view's state, each against a plain model. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "jobs/flow/view/cell.h"
#include "jobs/flow/view/multiset.h"
#include "jobs/flow/view/real_sum.h"
#include "support/test.h"

static struct value random_value(struct type type, uint64_t *seed)
{
    int128 bits = (int128)((uint128)test_random(seed) << 64 | test_random(seed));
    if (type.id == TYPE_DECIMAL)
        return (struct value){.unscaled = bits >> test_random(seed) % 128};
    struct value value = {.integer =
                              (int64_t)bits >> (type.id == TYPE_LONG ? (bits >> 64) & 63 : 0)};
    if (type.id == TYPE_DOUBLE && isnan(value.real))
        value.real = NAN;
    return value;
}

static int sign_of(int order)
{
    return (order > 0) - (order < 0);
}

static void test_cells_keep_values_and_their_order(void **state)
{
    (void)state;
    static const struct type types[] = {
        {.id = TYPE_LONG}, {.id = TYPE_DOUBLE}, {.id = TYPE_DECIMAL}};
    uint64_t seed = 1;
    struct buffer cells[2] = {0};
    for (size_t i = 0; i < 60000; i++) {
        struct type type = types[i % ARRAY_COUNT(types)];
        struct value values[2];
        for (size_t j = 0; j < 2; j++) {
            values[j] = random_value(type, &seed);
            cells[j].size = 0;
            cell_write(type, values[j], &cells[j]);
            assert_int_equal(
                value_compare(type, values[j], cell_read(type, buffer_bytes(&cells[j]))), 0);
        }
        assert_int_equal(sign_of(bytes_compare(buffer_bytes(&cells[0]), buffer_bytes(&cells[1]))),
                         value_compare(type, values[0], values[1]));
    }
    buffer_free(&cells[0]);
    buffer_free(&cells[1]);
}

/* Through its stored form. */
static double value_of(const struct real_sum *sum)
{
    struct buffer stored = {0};
    struct real_sum read = {0};
    real_sum_write(sum, &stored);
    struct wire wire = wire_make(buffer_bytes(&stored));
    real_sum_read(&read, &wire);
    assert_true(!wire.failed && wire.left == 0);
    assert_memory_equal(sum, &read, sizeof read);
    buffer_free(&stored);
    return real_sum_value(&read);
}

/* The machine rounds a sum of two correctly, so that is the model. */
static void test_sums_are_exact_whatever_has_come_and_gone(void **state)
{
    (void)state;
    static const double edges[] = {0,        DBL_MAX,  -DBL_MAX,  DBL_TRUE_MIN,
                                   -DBL_MIN, INFINITY, -INFINITY, NAN};
    struct type type = {.id = TYPE_DOUBLE};
    uint64_t seed = 2;
    for (size_t i = 0; i < 20000; i++) {
        double terms[6];
        struct real_sum sum = {0};
        for (size_t j = 0; j < ARRAY_COUNT(terms); j++) {
            uint64_t kind = test_random(&seed) % 32;
            terms[j] = kind < ARRAY_COUNT(edges) ? edges[kind] : random_value(type, &seed).real;
            if (j == 1 && i % 2)
                terms[j] = ldexp(terms[0] * (double)(int16_t)test_random(&seed), -(int)(i % 80));
            real_sum_add(&sum, terms[j], 1);
        }
        for (size_t j = 2; j < ARRAY_COUNT(terms); j++)
            real_sum_add(&sum, terms[j], -1);
        double expected = terms[0] + terms[1];
        assert_true(isnan(expected) ? isnan(value_of(&sum)) : value_of(&sum) == expected);
    }
}

static void test_a_far_smaller_term_breaks_a_tie(void **state)
{
    (void)state;
    struct real_sum sum = {0};
    real_sum_add(&sum, 1, 1);
    real_sum_add(&sum, DBL_EPSILON / 2, 1);
    assert_true(value_of(&sum) == 1);
    real_sum_add(&sum, DBL_TRUE_MIN, 1);
    assert_true(value_of(&sum) == 1 + DBL_EPSILON);
}

enum { VALUE_COUNT = 3000, LONG_VALUE_BYTES = 700 };

struct model {
    struct stash stash;
    struct pages pages;
    struct buffer root;
    unsigned counts[VALUE_COUNT];
    size_t total;
};

static void check_end(struct model *model, bool is_greatest)
{
    struct error err;
    struct bytes end;
    int number = is_greatest ? VALUE_COUNT - 1 : 0;
    while (!model->counts[number])
        number += is_greatest ? -1 : 1;
    assert_ok(multiset_end(&model->pages, &model->root, is_greatest, &end, &err), &err);
    assert_int_equal(load_be16(end.data), number);
}

/* Some values are larger than a page. */
static void change(struct model *model, uint16_t number, bool adds)
{
    uint8_t value[LONG_VALUE_BYTES] = {0};
    store_be16(value, number);
    struct error err;
    bool is_edge = false;
    bool ok = multiset_change(&model->pages, &model->root,
                              bytes_make(value, number % 97 ? 20 : sizeof value),
                              adds ? MULTISET_ADD : MULTISET_REMOVE, &is_edge, &err);
    assert_int_equal(ok, adds || model->counts[number] > 0);
    if (!ok)
        return;
    model->counts[number] += adds ? 1 : -1;
    model->total += adds ? 1 : -1;
    assert_int_equal(is_edge, model->counts[number] == adds);
    if (model->total > 0) {
        check_end(model, false);
        check_end(model, true);
    }
}

static void test_a_multiset_grows_and_shrinks_to_nothing(void **state)
{
    (void)state;
    struct model model = {.pages.stash = &model.stash};
    uint64_t seed = 3;
    for (uint16_t number = VALUE_COUNT; number-- > 0;)
        change(&model, number, true);
    assert_true(model.root.data[0] >= 2);
    for (unsigned i = 0; i < 40000; i++)
        change(&model, test_random(&seed) % VALUE_COUNT,
               test_random(&seed) % 10 < i / 10000 % 2 * 6);
    for (uint16_t number = 0; number < VALUE_COUNT; number++)
        while (model.counts[number])
            change(&model, number, false);
    assert_int_equal(model.root.size, 0);
    for (size_t i = 0; i < model.stash.items.count; i++)
        assert_int_equal(((struct stash_item *)model.stash.items.entries[i].value)->value.size, 0);
    stash_close(&model.stash);
    buffer_free(&model.root);
    buffer_free(&model.pages.scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cells_keep_values_and_their_order),
        cmocka_unit_test(test_sums_are_exact_whatever_has_come_and_gone),
        cmocka_unit_test(test_a_far_smaller_term_breaks_a_tie),
        cmocka_unit_test(test_a_multiset_grows_and_shrinks_to_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
