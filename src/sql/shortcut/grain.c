/* A function of a time has a grain if it gives the same for all times in a bucket of that size.
 * DuckDB's buckets start at Monday 2000-01-03, or with months at 2000-01-01, and in UTC all days
 * are equal. So one grain's buckets lie within another's if its size divides the other's. */
#include "sql/shortcut/grain.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/tree.h"

enum { DAY = 86400 };

/* One of the two sizes is set, or neither if there is no grain. */
struct grain {
    int64_t seconds;
    int64_t months;
    bool is_start; /* the function gives the bucket's start */
    json_t *time;  /* its argument */
};

static json_t *argument(const json_t *call, size_t index)
{
    return json_array_get(json_object_get(call, "children"), index);
}

static bool is_constant(const json_t *expression)
{
    return expression && !tree_has_class(expression, "COLUMN_REF");
}

/* NULL if DuckDB cannot compute it. */
static const char *evaluate(const struct match *match, const char *before, const json_t *expression,
                            const char *after)
{
    struct buffer sql = {0};
    struct buffer value = {0};
    struct error ignored;
    buffer_text(&sql, before);
    bool ok = rollup_format(match->session, expression, &sql, &ignored);
    buffer_text(&sql, after);
    ok = ok && duck_evaluate(match->session, buffer_string(&sql), NULL, &value, &ignored);
    const char *text = ok ? arena_strdup(match->arena, buffer_string(&value)) : NULL;
    buffer_free(&sql);
    buffer_free(&value);
    return text;
}

static struct grain grain_of_unit(const char *unit)
{
    static const struct {
        const char *name;
        int64_t seconds;
        int64_t months;
        bool is_bucket;
    } units[] = {
        {"second", 1, 0, true},        {"minute", 60, 0, true},      {"hour", 3600, 0, true},
        {"day", DAY, 0, true},         {"week", 7L * DAY, 0, true},  {"month", 0, 1, true},
        {"quarter", 0, 3, true},       {"year", 0, 12, true},        {"dayofweek", DAY, 0, false},
        {"dow", DAY, 0, false},        {"isodow", DAY, 0, false},    {"dayname", DAY, 0, false},
        {"dayofmonth", DAY, 0, false}, {"dayofyear", DAY, 0, false}, {"monthname", 0, 1, false},
    };
    for (size_t i = 0; i < ARRAY_COUNT(units); i++)
        if (strcasecmp(unit, units[i].name) == 0)
            return (struct grain){units[i].seconds, units[i].months, units[i].is_bucket, NULL};
    return (struct grain){0};
}

static struct grain grain_of_interval(const struct match *match, const json_t *interval)
{
    const char *text = evaluate(match,
                                "(SELECT (year(i) * 12 + month(i)) || ' ' || epoch(i - "
                                "to_months((year(i) * 12 + month(i))::INT))"
                                " FROM (SELECT ",
                                interval, "::INTERVAL AS i))");
    char *rest = NULL;
    int64_t months = strtoll(text ? text : "", &rest, 10);
    int64_t seconds = strtoll(rest, &rest, 10);
    if (strcmp(rest, ".0") != 0 || months < 0 || seconds < 0 || (months && seconds))
        return (struct grain){0};
    return (struct grain){seconds, months, true, NULL};
}

static struct grain grain_of(const struct match *match, const json_t *node)
{
    if (tree_is(json_object_get(node, "cast_type"), "id", "DATE"))
        return (struct grain){DAY, 0, true, json_object_get(node, "child")};
    const char *name = tree_text(node, "function_name");
    const char *unit = tree_text(json_object_get(argument(node, 0), "value"), "value");
    size_t count = json_array_size(json_object_get(node, "children"));
    bool cuts = strcasecmp(name, "date_trunc") == 0 || strcasecmp(name, "datetrunc") == 0;
    struct grain grain = {0};
    if (count == 2 && strcasecmp(name, "time_bucket") == 0 && is_constant(argument(node, 0))) {
        grain = grain_of_interval(match, argument(node, 0));
    } else if (count == 1 || (count == 2 && (cuts || strcasecmp(name, "date_part") == 0))) {
        grain = grain_of_unit(count == 1 ? name : unit);
        grain.is_start &= cuts;
    }
    grain.time = argument(node, count - 1);
    return grain;
}

static bool lies_within(struct grain fine, struct grain coarse)
{
    if (coarse.seconds)
        return fine.seconds && coarse.seconds % fine.seconds == 0;
    return coarse.months && (fine.months ? coarse.months % fine.months == 0
                                         : fine.seconds && DAY % fine.seconds == 0);
}

/* One of the view's columns that is the start of a time's bucket. */
struct bucket {
    const json_t *expression;
    struct grain grain;
    const char *type; /* the time's */
    json_t *stand_in; /* the column, as that type */
};

static json_t *cast_to(json_t *expression, const char *type)
{
    return json_pack("{ss ss ss sO s{ss}}", "class", "CAST", "type", "OPERATOR_CAST", "alias", "",
                     "child", expression, "cast_type", "id", type);
}

/* NULL unless the argument is a date or a time that has such buckets. */
static const char *type_of_time(const struct match *match, struct grain grain)
{
    static const char *const types[] = {"DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE"};
    const char *type =
        evaluate(match, "(SELECT typeof(any_value(", grain.time,
                 arena_printf(match->arena, ")) FROM %s WHERE false)", match->source));
    for (size_t i = 0; type && i < ARRAY_COUNT(types); i++)
        if (strcmp(type, types[i]) == 0 && (i > 0 || grain.seconds % DAY == 0))
            return type;
    return NULL;
}

/* A copy in which `replacement` stands for the bucket's time. */
static json_t *with_time(const json_t *expression, const struct bucket *bucket, json_t *replacement)
{
    json_t *from = json_pack("[O]", bucket->grain.time);
    json_t *to = json_pack("[O]", replacement);
    json_t *copy = rollup_substitute(expression, from, to);
    json_decref(from);
    json_decref(to);
    return copy;
}

/* The constant of `time >= C` or `time < C`, whichever way round it is written; or NULL. */
static json_t *find_bound(const json_t *node, const json_t *time)
{
    json_t *left = json_object_get(node, "left");
    json_t *right = json_object_get(node, "right");
    if (tree_is(node, "type", "COMPARE_GREATERTHANOREQUALTO") ||
        tree_is(node, "type", "COMPARE_LESSTHAN"))
        return json_equal(left, time) && is_constant(right) ? right : NULL;
    if (tree_is(node, "type", "COMPARE_LESSTHANOREQUALTO") ||
        tree_is(node, "type", "COMPARE_GREATERTHAN"))
        return json_equal(right, time) && is_constant(left) ? left : NULL;
    return NULL;
}

static bool starts_bucket(const struct match *match, const struct bucket *bucket, json_t *bound)
{
    json_t *time = cast_to(bound, bucket->type);
    json_t *start = with_time(bucket->expression, bucket, time);
    json_t *test = json_pack("{ss ss so sO}", "class", "COMPARISON", "type", "COMPARE_EQUAL",
                             "left", cast_to(start, bucket->type), "right", bound);
    const char *value = evaluate(match, "", test, " IS TRUE");
    json_decref(test);
    json_decref(start);
    json_decref(time);
    return value && strcmp(value, "true") == 0;
}

static void extend(const struct match *match, const struct bucket *bucket, json_t *node,
                   json_t *from, json_t *to)
{
    json_t *bound = find_bound(node, bucket->grain.time);
    bool is_of_time = json_equal(json_object_get(node, "child"), bucket->grain.time) ||
                      json_equal(argument(node, 0), bucket->grain.time) ||
                      json_equal(argument(node, 1), bucket->grain.time);
    struct grain grain = is_of_time ? grain_of(match, node) : (struct grain){0};
    if (bound ? starts_bucket(match, bucket, bound)
              : json_equal(grain.time, bucket->grain.time) && lies_within(bucket->grain, grain)) {
        json_t *bare = json_copy(node);
        json_object_set_new(bare, "alias", json_string(""));
        json_array_append_new(to, with_time(bare, bucket, bucket->stand_in));
        json_array_append_new(from, bare);
        return;
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        extend(match, bucket, at.child, from, to);
}

void grain_extend(const struct match *match, const json_t *expression, json_t *from, json_t *to)
{
    for (size_t i = 0, count = json_array_size(from); i < count; i++) {
        struct bucket bucket = {.expression = json_array_get(from, i)};
        bucket.grain = grain_of(match, bucket.expression);
        if (!bucket.grain.is_start || is_constant(bucket.grain.time))
            continue;
        bucket.type = type_of_time(match, bucket.grain);
        if (!bucket.type)
            continue;
        bucket.stand_in = cast_to(json_array_get(to, i), bucket.type);
        extend(match, &bucket, (json_t *)expression, from, to);
        json_decref(bucket.stand_in);
    }
}
