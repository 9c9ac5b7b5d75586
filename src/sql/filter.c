#include "sql/filter.h"

#include <math.h>

/* The hour of a time further than this from 1970 does not fit a partition's value. */
#define TRANSFORMED_MICROS_MAX ((int64_t)INT32_MAX * 3600 * 1000 * 1000)

/* What is known of the values of one column or partition field in some rows. */
struct range {
    struct type type;
    bool may_have_null;
    bool may_have_nan;
    bool may_have_other;
    struct value lower; /* of the others; null if unknown */
    struct value upper;
};

/* What is known of the rows of a manifest or file. */
struct evidence {
    const struct partition_spec *spec;
    struct range partition[PARTITION_FIELDS_MAX];
    size_t partition_count;
    const struct data_file *file; /* NULL for a manifest */
};

struct filter *filter_new(struct arena *arena, enum filter_kind kind, const struct field *field,
                          struct value value)
{
    struct filter *filter = arena_alloc(arena, 1, sizeof *filter);
    *filter = (struct filter){.kind = kind, .field = field, .value = value};
    return filter;
}

struct filter *filter_group(struct arena *arena, enum filter_kind kind)
{
    return filter_new(arena, kind, NULL, (struct value){.is_null = true});
}

void filter_add(struct filter *group, struct filter *child)
{
    child->next = group->children;
    group->children = child;
}

void filter_find_fields(const struct filter *filter, int32_t **ids, size_t *count)
{
    for (const struct filter *child = filter->children; child; child = child->next)
        filter_find_fields(child, ids, count);
    if (!filter->field)
        return;
    for (size_t i = 0; i < *count; i++)
        if ((*ids)[i] == filter->field->id)
            return;
    *ARRAY_PUSH(*ids, *count) = filter->field->id;
}

/* ---- Ranges ---- */

static bool is_real(struct type type)
{
    return type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE;
}

static struct value read_bound(struct type type, struct bytes bytes)
{
    struct value value = {0};
    bool known = bytes.data && value_deserialize(type, bytes, &value);
    value.is_null = !known || (is_real(type) && isnan(value.real));
    return value;
}

static struct range range_of_value(struct type type, struct value value)
{
    bool is_nan = !value.is_null && is_real(type) && isnan(value.real);
    return (struct range){type, value.is_null, is_nan, !value.is_null && !is_nan, value, value};
}

static struct range range_of_summary(struct type type, const struct partition_summary *summary)
{
    bool may_have_nan = is_real(type) && summary->contains_nan;
    /* A summary lacks bounds when all values are null or NaN. */
    bool may_have_other =
        summary->lower.data || summary->upper.data || !(summary->contains_null || may_have_nan);
    return (struct range){
        type,           summary->contains_null,           may_have_nan,
        may_have_other, read_bound(type, summary->lower), read_bound(type, summary->upper)};
}

static struct range range_of_stats(struct type type, const struct column_stats *stats)
{
    bool counted = stats->value_count >= 0 && stats->null_count >= 0;
    int64_t not_null = counted ? stats->value_count - stats->null_count : INT64_MAX;
    return (struct range){type,
                          stats->null_count != 0,
                          is_real(type) && stats->nan_count != 0 && not_null != 0,
                          not_null != 0 && not_null != stats->nan_count,
                          read_bound(type, stats->lower),
                          read_bound(type, stats->upper)};
}

/* How a bound orders against a value; `unknown` if there is no bound. */
static int order(struct type type, struct value bound, struct value value, int unknown)
{
    if (bound.is_null)
        return unknown;
    if (is_real(type))
        return (bound.real > value.real) - (bound.real < value.real);
    return value_compare(type, bound, value);
}

static bool range_admits(const struct range *range, enum filter_kind kind, struct value value)
{
    if (kind == FILTER_IS_NULL)
        return range->may_have_null;
    if (kind == FILTER_NOT_NULL)
        return range->may_have_nan || range->may_have_other;
    bool nan_matches = kind == FILTER_NOT_EQUAL || kind == FILTER_ABOVE || kind == FILTER_AT_LEAST;
    if (range->may_have_nan && nan_matches)
        return true;
    if (!range->may_have_other)
        return false;

    struct value start = range->lower;
    if (kind == FILTER_STARTS_WITH && !start.is_null && start.bytes.size > value.bytes.size)
        start.bytes.size = value.bytes.size;
    int lower = order(range->type, start, value, -1);
    int upper = order(range->type, range->upper, value, 1);
    switch (kind) {
    case FILTER_NOT_EQUAL:
        return lower != 0 || upper != 0;
    case FILTER_BELOW:
        return lower < 0;
    case FILTER_AT_MOST:
        return lower <= 0;
    case FILTER_ABOVE:
        return upper > 0;
    case FILTER_AT_LEAST:
        return upper >= 0;
    default:
        return lower <= 0 && upper >= 0;
    }
}

/* ---- Through a transform ---- */

/* Makes "below 5" into "at most 4", so that `at < '2024-06-02'` rules out that day. */
static struct value step_inwards(const struct filter *test)
{
    struct value value = test->value;
    int step = (test->kind == FILTER_ABOVE) - (test->kind == FILTER_BELOW);
    switch (test->field->type.id) {
    case TYPE_INT:
    case TYPE_DATE:
        value.integer += value.integer > INT32_MIN && value.integer < INT32_MAX ? step : 0;
        break;
    case TYPE_LONG:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        value.integer += value.integer > INT64_MIN && value.integer < INT64_MAX ? step : 0;
        break;
    case TYPE_DECIMAL:
        value.unscaled += step;
        break;
    default:
        break;
    }
    return value;
}

/* Whether an integer lies within one truncation of either end of an int or a long. An int may have
 * been promoted since it was written. */
static bool is_near_wrap(struct value value, int32_t width)
{
    int64_t at = value.integer;
    return value.is_null || at < INT64_MIN + width || at > INT64_MAX - width ||
           (at >= INT32_MIN && at < INT32_MIN + width) ||
           (at <= INT32_MAX && at > INT32_MAX - width);
}

/* Transforms other than bucket keep the order of values, but for these extremes. */
static bool keeps_order(const struct partition_field *field, const struct range *range,
                        struct value value)
{
    int32_t width = field->transform.parameter;
    switch (field->source_type.id) {
    case TYPE_INT:
    case TYPE_LONG:
        return !is_near_wrap(value, width) && !is_near_wrap(range->upper, width);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return value.integer > -TRANSFORMED_MICROS_MAX && value.integer < TRANSFORMED_MICROS_MAX;
    default:
        return true;
    }
}

static bool partition_admits(const struct partition_field *field, const struct range *range,
                             const struct filter *test)
{
    struct transform transform = field->transform;
    enum filter_kind kind = test->kind;
    if (transform.id == TRANSFORM_VOID)
        return true;
    if (transform.id == TRANSFORM_IDENTITY || kind == FILTER_IS_NULL || kind == FILTER_NOT_NULL)
        return range_admits(range, kind, test->value);

    struct value value = step_inwards(test);
    bool projects =
        kind == FILTER_EQUAL || (kind != FILTER_NOT_EQUAL && transform.id != TRANSFORM_BUCKET &&
                                 keeps_order(field, range, value));
    if (!projects)
        return range_admits(range, FILTER_NOT_NULL, value);
    if (kind == FILTER_BELOW)
        kind = FILTER_AT_MOST;
    else if (kind == FILTER_ABOVE)
        kind = FILTER_AT_LEAST;
    return range_admits(range, kind, transform_apply(transform, field->source_type, value));
}

/* ---- Manifests and files ---- */

static bool test_may_match(const struct filter *test, const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->partition_count; i++) {
        const struct partition_field *field = &evidence->spec->fields[i];
        if (field->source_id == test->field->id &&
            !partition_admits(field, &evidence->partition[i], test))
            return false;
    }
    const struct column_stats *stats =
        evidence->file ? data_file_stats(evidence->file, test->field->id) : NULL;
    if (!stats)
        return true;
    struct range range = range_of_stats(test->field->type, stats);
    return range_admits(&range, test->kind, test->value);
}

static bool may_match(const struct filter *filter, const struct evidence *evidence)
{
    if (filter->field)
        return test_may_match(filter, evidence);
    bool decisive = filter->kind == FILTER_OR;
    for (const struct filter *child = filter->children; child; child = child->next)
        if (may_match(child, evidence) == decisive)
            return decisive;
    return !decisive;
}

bool filter_may_match_manifest(const struct filter *filter, const struct partition_spec *spec,
                               const struct manifest *manifest)
{
    struct evidence evidence = {.spec = spec};
    evidence.partition_count = manifest->summary_count == spec->count ? spec->count : 0;
    for (size_t i = 0; i < evidence.partition_count; i++)
        evidence.partition[i] = range_of_summary(spec->fields[i].type, &manifest->summaries[i]);
    return may_match(filter, &evidence);
}

bool filter_may_match_file(const struct filter *filter, const struct partition_spec *spec,
                           const struct data_file *file)
{
    struct evidence evidence = {.spec = spec, .partition_count = spec->count, .file = file};
    struct value values[PARTITION_FIELDS_MAX];
    partition_key_values(spec, file->partition, values);
    for (size_t i = 0; i < spec->count; i++)
        evidence.partition[i] = range_of_value(spec->fields[i].type, values[i]);
    return may_match(filter, &evidence);
}
