#include "jobs/flow/view/measure.h"

#include <sodium.h>
#include <stdlib.h>

#include "jobs/flow/view/cell.h"

enum { DIGEST_BYTES = 20 };

static const struct type whole_type = {.id = TYPE_DECIMAL, .precision = DECIMAL_PRECISION_MAX};

static bool is_real(struct type type)
{
    return type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE;
}

bool measure_plan_add(struct measure_plan *plan, const struct rollup_aggregate *aggregate,
                      struct type *out)
{
    plan->has_multiset |= aggregate->is_distinct;
    switch (aggregate->function) {
    case ROLLUP_COUNT:
        *out = (struct type){.id = TYPE_LONG};
        return true;
    case ROLLUP_SUM:
    case ROLLUP_AVG:
        *(aggregate->is_distinct ? &plan->has_distinct_sum : &plan->has_sum) = true;
        *out = whole_type;
        out->scale = plan->type.scale;
        if (aggregate->function == ROLLUP_AVG || is_real(plan->type))
            *out = (struct type){.id = TYPE_DOUBLE};
        return plan->type.id <= TYPE_DECIMAL;
    case ROLLUP_MIN:
    case ROLLUP_MAX:
        *(aggregate->function == ROLLUP_MIN ? &plan->has_least : &plan->has_greatest) = true;
        plan->has_multiset |= plan->can_shrink;
        *out = plan->type;
        return true;
    }
    return false;
}

/* ---- Changing ---- */

static bool refuse_sum(struct error *err)
{
    error_set(err, ERROR_INVALID, "a sum has more than %d digits", DECIMAL_PRECISION_MAX);
    return error_hint(err, "Replace the view with one that sums the values as DOUBLE.");
}

static bool add_term(struct type type, struct total *total, struct value term, int sign,
                     struct error *err)
{
    if (is_real(type)) {
        if (!total->real)
            total->real = mem_zalloc(1, sizeof *total->real);
        real_sum_add(total->real, term.real, sign);
        return true;
    }
    int128 whole = type.id == TYPE_DECIMAL ? term.unscaled : term.integer;
    return !__builtin_add_overflow(total->whole, sign * whole, &total->whole) || refuse_sum(err);
}

static void set_bytes(struct buffer *buffer, struct bytes bytes)
{
    buffer->size = 0;
    buffer_append(buffer, bytes.data, bytes.size);
}

static void widen_ends(const struct measure_plan *plan, struct measure *measure, struct bytes cell)
{
    bool is_first = measure->count == 1;
    if (plan->has_least && (is_first || bytes_compare(cell, buffer_bytes(&measure->least)) < 0))
        set_bytes(&measure->least, cell);
    if (plan->has_greatest &&
        (is_first || bytes_compare(cell, buffer_bytes(&measure->greatest)) > 0))
        set_bytes(&measure->greatest, cell);
}

/* Where order does not matter, a long value's digest stands for it. */
static struct bytes shorten(const struct measure_plan *plan, struct buffer *cell)
{
    bool needs_order = plan->can_shrink && (plan->has_least || plan->has_greatest);
    if (!needs_order && cell->size >= DIGEST_BYTES) {
        uint8_t digest[DIGEST_BYTES];
        crypto_generichash(digest, sizeof digest, cell->data, cell->size, NULL, 0);
        set_bytes(cell, bytes_make(digest, sizeof digest));
    }
    return buffer_bytes(cell);
}

void measure_want_change(const struct measure_plan *plan, const struct measure *measure,
                         struct value value, struct pages *pages, struct buffer *cell)
{
    cell->size = 0;
    cell_write(plan->type, value, cell);
    multiset_want(pages, &measure->root, shorten(plan, cell));
}

bool measure_change(const struct measure_plan *plan, struct measure *measure, struct value value,
                    int sign, struct pages *pages, struct buffer *cell, struct error *err)
{
    measure->count += sign;
    TRY(measure->count >= 0 || stash_fail(err));
    TRY(!plan->has_sum || add_term(plan->type, &measure->sum, value, sign, err));
    if (!plan->has_multiset && !plan->has_least && !plan->has_greatest)
        return true;
    cell->size = 0;
    cell_write(plan->type, value, cell);
    if (!plan->can_shrink)
        widen_ends(plan, measure, buffer_bytes(cell));
    if (!plan->has_multiset)
        return true;
    enum multiset_step step = !plan->can_shrink ? MULTISET_MARK
                              : sign > 0        ? MULTISET_ADD
                                                : MULTISET_REMOVE;
    bool is_edge = false;
    TRY(multiset_change(pages, &measure->root, shorten(plan, cell), step, &is_edge, err));
    if (!is_edge)
        return true;
    measure->distinct_count += sign;
    return !plan->has_distinct_sum ||
           add_term(plan->type, &measure->distinct_sum, value, sign, err);
}

/* ---- Results ---- */

static int128 power_of_ten(unsigned exponent)
{
    int128 power = 1;
    while (exponent--)
        power *= 10;
    return power;
}

static bool divide_total(struct type type, const struct total *total, bool is_mean, int64_t count,
                         struct value *out, struct error *err)
{
    if (is_real(type)) {
        out->real = real_sum_value(total->real) / (is_mean ? (double)count : 1);
    } else if (is_mean) { /* in DuckDB's precision */
        out->real = (double)((long double)total->whole /
                             ((long double)count * (double)power_of_ten(type.scale)));
    } else {
        int128 limit = power_of_ten(DECIMAL_PRECISION_MAX);
        out->unscaled = total->whole;
        return (-limit < total->whole && total->whole < limit) || refuse_sum(err);
    }
    return true;
}

bool measure_result(const struct measure_plan *plan, const struct measure *measure,
                    const struct rollup_aggregate *aggregate, struct pages *pages,
                    struct value *out, struct error *err)
{
    enum rollup_function function = aggregate->function;
    int64_t count = aggregate->is_distinct ? measure->distinct_count : measure->count;
    *out = (struct value){.is_null = function != ROLLUP_COUNT && count == 0, .integer = count};
    if (function == ROLLUP_COUNT || out->is_null)
        return true;
    if (function == ROLLUP_SUM || function == ROLLUP_AVG)
        return divide_total(plan->type,
                            aggregate->is_distinct ? &measure->distinct_sum : &measure->sum,
                            function == ROLLUP_AVG, count, out, err);
    struct bytes cell = buffer_bytes(function == ROLLUP_MAX ? &measure->greatest : &measure->least);
    TRY(!plan->can_shrink ||
        multiset_end(pages, &measure->root, function == ROLLUP_MAX, &cell, err));
    *out = cell_read(plan->type, cell);
    return true;
}

void measure_want_results(const struct measure_plan *plan, const struct measure *measure,
                          struct pages *pages)
{
    if (plan->can_shrink && plan->has_least)
        multiset_want_end(pages, &measure->root, false);
    if (plan->can_shrink && plan->has_greatest)
        multiset_want_end(pages, &measure->root, true);
}

/* ---- Storing ---- */

static void write_sized(const struct buffer *bytes, struct buffer *out)
{
    buffer_varint(out, bytes->size);
    buffer_append(out, bytes->data, bytes->size);
}

static struct bytes read_sized(struct wire *wire)
{
    struct bytes bytes = wire_bytes(wire, wire_varint(wire));
    return wire->failed ? (struct bytes){0} : bytes;
}

static void write_total(struct type type, const struct total *total, struct buffer *cell,
                        struct buffer *out)
{
    static const struct real_sum zero;
    if (is_real(type)) {
        real_sum_write(total->real ? total->real : &zero, out);
        return;
    }
    cell->size = 0;
    cell_write(whole_type, (struct value){.unscaled = total->whole}, cell);
    write_sized(cell, out);
}

static void read_total(struct type type, struct total *total, struct wire *wire)
{
    if (is_real(type))
        real_sum_read(total->real = mem_zalloc(1, sizeof *total->real), wire);
    else
        total->whole = cell_read(whole_type, read_sized(wire)).unscaled;
}

void measure_write(const struct measure_plan *plan, const struct measure *measure,
                   struct buffer *cell, struct buffer *out)
{
    buffer_varint(out, (uint64_t)measure->count);
    if (plan->has_sum)
        write_total(plan->type, &measure->sum, cell, out);
    if (plan->has_multiset) {
        write_sized(&measure->root, out);
        buffer_varint(out, (uint64_t)measure->distinct_count);
    }
    if (plan->has_distinct_sum)
        write_total(plan->type, &measure->distinct_sum, cell, out);
    if (plan->has_least && !plan->can_shrink)
        write_sized(&measure->least, out);
    if (plan->has_greatest && !plan->can_shrink)
        write_sized(&measure->greatest, out);
}

void measure_read(const struct measure_plan *plan, struct measure *measure, struct wire *wire)
{
    measure->count = (int64_t)wire_varint(wire);
    if (plan->has_sum)
        read_total(plan->type, &measure->sum, wire);
    if (plan->has_multiset) {
        set_bytes(&measure->root, read_sized(wire));
        measure->distinct_count = (int64_t)wire_varint(wire);
    }
    if (plan->has_distinct_sum)
        read_total(plan->type, &measure->distinct_sum, wire);
    if (plan->has_least && !plan->can_shrink)
        set_bytes(&measure->least, read_sized(wire));
    if (plan->has_greatest && !plan->can_shrink)
        set_bytes(&measure->greatest, read_sized(wire));
}

void measure_free(struct measure *measure)
{
    free(measure->sum.real);
    free(measure->distinct_sum.real);
    buffer_free(&measure->root);
    buffer_free(&measure->least);
    buffer_free(&measure->greatest);
}
