/* Expressions in Spark's SQL. */
#include <stdlib.h>
#include <strings.h>

#include "jobs/define/spark_text.h"
#include "sql/tree.h"

void spark_refuse(struct spark_text *text, const char *what)
{
    if (!text->obstacle)
        text->obstacle = what;
}

void spark_name(struct spark_text *text, const char *name)
{
    buffer_byte(text->out, '`');
    for (; *name; name++)
        buffer_append(text->out, *name == '`' ? "``" : name, *name == '`' ? 2 : 1);
    buffer_byte(text->out, '`');
}

/* Spark would replace ${name} by one of its settings. */
void spark_string(struct spark_text *text, const char *value)
{
    buffer_byte(text->out, '\'');
    for (const char *at = value; *at; at++) {
        if (*at == '\'' || *at == '\\' || (*at == '{' && at > value && at[-1] == '$'))
            buffer_byte(text->out, '\\');
        buffer_byte(text->out, (uint8_t)*at);
    }
    buffer_byte(text->out, '\'');
}

void spark_list(struct spark_text *text, const json_t *items, const char *between,
                void (*write)(struct spark_text *text, const json_t *item))
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        buffer_text(text->out, i ? between : "");
        write(text, json_array_get(items, i));
    }
}

static const json_t *child(const json_t *node, size_t index)
{
    return json_array_get(json_object_get(node, "children"), index);
}

/* NULL unless the node is a constant string. */
static const char *constant_string(const json_t *node)
{
    return json_string_value(json_object_get(json_object_get(node, "value"), "value"));
}

/* In a form, @N stands for the node's N-th child, @* for all of them, and @{member} for that. */
static void write_form(struct spark_text *text, const char *form, const json_t *node)
{
    for (; *form; form++) {
        if (*form != '@') {
            buffer_byte(text->out, (uint8_t)*form);
        } else if (*++form == '*') {
            spark_list(text, json_object_get(node, "children"), ", ", spark_expression);
        } else if (*form == '{') {
            size_t size = strcspn(++form, "}");
            spark_expression(text, json_object_getn(node, form, size));
            form += size;
        } else {
            spark_expression(text, child(node, (size_t)(*form - '0')));
        }
    }
}

/* ---- Constants and casts ---- */

static void write_constant(struct spark_text *text, const json_t *node)
{
    const json_t *value = json_object_get(node, "value");
    const json_t *type = json_object_get(value, "type");
    const char *number = tree_number(json_object_get(value, "value"));
    int64_t scale = 0;
    if (json_is_true(json_object_get(value, "is_null")))
        buffer_text(text->out, "NULL");
    else if (tree_is(type, "id", "VARCHAR") && constant_string(node))
        spark_string(text, constant_string(node));
    else if (number &&
             tree_integer(json_object_get(json_object_get(type, "type_info"), "scale"), &scale))
        buffer_printf(text->out, "%sE-%dBD", number, (int)scale);
    else if (number && tree_is(type, "id", "DOUBLE"))
        buffer_printf(text->out, "CAST('%s' AS DOUBLE)", number);
    else if (number && (tree_is(type, "id", "INTEGER") || tree_is(type, "id", "BIGINT")))
        buffer_text(text->out, number);
    else
        spark_refuse(text, "a constant of that size");
}

/* A cast to an integer rounds in DuckDB and cuts in Spark, and each spells values its own way. */
static void write_cast(struct spark_text *text, const json_t *node)
{
    static const char *const types[][2] = {{"DOUBLE", "DOUBLE"},
                                           {"DATE", "DATE"},
                                           {"TIMESTAMP", "TIMESTAMP_NTZ"},
                                           {"TIMESTAMP WITH TIME ZONE", "TIMESTAMP_LTZ"},
                                           {"BOOLEAN", "BOOLEAN"}};
    const json_t *type = json_object_get(node, "cast_type");
    const json_t *info = json_object_get(type, "type_info");
    const char *string = constant_string(json_object_get(node, "child"));
    const char *spelt = NULL;
    for (size_t i = 0; i < ARRAY_COUNT(types); i++)
        spelt = tree_is(type, "id", types[i][0]) ? types[i][1] : spelt;
    if (tree_is(type, "id", "DECIMAL") && tree_number(json_object_get(info, "width")))
        spelt = arena_printf(text->arena, "DECIMAL(%s, %s)",
                             tree_number(json_object_get(info, "width")),
                             tree_number(json_object_get(info, "scale")));
    if (string && tree_is(type, "id", "INTERVAL")) {
        write_form(text, "INTERVAL @{child}", node);
    } else if (spelt) {
        write_form(text,
                   json_is_true(json_object_get(node, "try_cast")) ? "TRY_CAST(@{child}"
                                                                   : "CAST(@{child}",
                   node);
        buffer_printf(text->out, " AS %s)", spelt);
    } else {
        spark_refuse(text, arena_printf(text->arena, "a cast to %s", tree_text(type, "id")));
    }
}

/* ---- Functions ---- */

enum { ANY_COUNT = -1 };

static const struct function {
    const char *name;
    int argument_count;
    const char *form; /* NULL if it is called the same way */
} functions[] = {
    {"+", 2, "(@0 + @1)"},
    {"-", 1, "(- @0)"},
    {"-", 2, "(@0 - @1)"},
    {"*", 2, "(@0 * @1)"},
    {"/", 2, "(CAST(@0 AS DOUBLE) / @1)"},
    {"%", 2, "(@0 % @1)"},
    {"||", 2, "(@0 || @1)"},
    {"~~", 2, "(@0 LIKE replace(@1, '\\\\', '\\\\\\\\'))"},
    {"!~~", 2, "(@0 NOT LIKE replace(@1, '\\\\', '\\\\\\\\'))"},
    {"~~*", 2, "(@0 ILIKE replace(@1, '\\\\', '\\\\\\\\'))"},
    {"!~~*", 2, "(@0 NOT ILIKE replace(@1, '\\\\', '\\\\\\\\'))"},
    {"abs", 1, NULL},
    {"ceil", 1, NULL},
    {"floor", 1, NULL},
    {"round", ANY_COUNT, NULL},
    {"sqrt", 1, NULL},
    {"ln", 1, NULL},
    {"exp", 1, NULL},
    {"greatest", ANY_COUNT, NULL},
    {"least", ANY_COUNT, NULL},
    {"nullif", 2, NULL},
    {"lower", 1, NULL},
    {"upper", 1, NULL},
    {"length", 1, NULL},
    {"trim", 1, NULL},
    {"replace", 3, NULL},
    {"contains", 2, NULL},
    {"starts_with", 2, "startswith(@*)"},
    {"ends_with", 2, "endswith(@*)"},
    {"now", 0, NULL},
    {"year", 1, NULL},
    {"quarter", 1, NULL},
    {"month", 1, NULL},
    {"day", 1, NULL},
    {"hour", 1, NULL},
    {"minute", 1, NULL},
    {"count_star", 0, "count(*)"},
    {"count", 0, "count(*)"},
    {"count", 1, NULL},
    {"sum", 1, NULL},
    {"avg", 1, "avg(CAST(@0 AS DOUBLE))"},
    {"min", 1, NULL},
    {"max", 1, NULL},
    {"bool_and", 1, NULL},
    {"bool_or", 1, NULL},
    {"stddev_samp", 1, NULL},
    {"stddev_pop", 1, NULL},
    {"row_number", 0, NULL},
    {"rank", 0, NULL},
    {"dense_rank", 0, NULL},
};

/* `INTERVAL 5 MINUTE` is to_minutes() of casts of 5. */
static const char *form_of_interval(struct spark_text *text, const char *name, const json_t *node)
{
    static const char *const names[] = {"to_years", "to_months",  "to_days",
                                        "to_hours", "to_minutes", "to_seconds"};
    const json_t *count = child(node, 0);
    while (tree_is(count, "class", "CAST") || tree_is(count, "function_name", "trunc"))
        count = tree_is(count, "class", "CAST") ? json_object_get(count, "child") : child(count, 0);
    const json_t *value = json_object_get(count, "value");
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0 && tree_is(json_object_get(value, "type"), "id", "INTEGER"))
            return arena_printf(text->arena, "INTERVAL %s %s",
                                tree_number(json_object_get(value, "value")), name + strlen("to_"));
    return NULL;
}

static const char *form_with_unit(struct spark_text *text, const char *name, const json_t *node)
{
    static const char *const units[] = {"year", "quarter", "month", "week",
                                        "day",  "hour",    "minute"};
    const char *unit = constant_string(child(node, 0));
    for (size_t i = 0; unit && child(node, 1) && i < ARRAY_COUNT(units); i++) {
        if (strcasecmp(unit, units[i]) == 0 &&
            (strcmp(name, "date_trunc") == 0 || strcmp(name, "date_part") == 0))
            return arena_printf(text->arena, "%s('%s', @1)", name, units[i]);
    }
    return NULL;
}

static const char *find_form(struct spark_text *text, const json_t *node)
{
    const char *name = tree_text(node, "function_name");
    const json_t *arguments = json_object_get(node, "children");
    bool is_distinct = json_is_true(json_object_get(node, "distinct"));
    if ((*tree_text(node, "schema") && !tree_is(node, "schema", "main")) ||
        json_array_size(json_object_get(json_object_get(node, "order_bys"), "orders")) > 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_COUNT(functions); i++) {
        const struct function *known = &functions[i];
        if (strcasecmp(known->name, name) != 0 ||
            (known->argument_count != ANY_COUNT &&
             (size_t)known->argument_count != json_array_size(arguments)))
            continue;
        if (known->form)
            return is_distinct ? NULL : known->form;
        return arena_printf(text->arena, "%s(%s@*)", known->name, is_distinct ? "DISTINCT " : "");
    }
    const char *form = form_of_interval(text, name, node);
    return form ? form : form_with_unit(text, name, node);
}

static void write_call(struct spark_text *text, const json_t *node)
{
    const char *form = find_form(text, node);
    if (!form)
        spark_refuse(
            text, arena_printf(text->arena, "this use of %s()", tree_text(node, "function_name")));
    else
        write_form(text, form, node);
    if (json_is_object(json_object_get(node, "filter")))
        write_form(text, " FILTER (WHERE @{filter})", node);
}

void spark_order(struct spark_text *text, const json_t *node)
{
    write_form(text, "@{expression}", node);
    buffer_text(text->out, tree_is(node, "type", "DESCENDING") ? " DESC" : "");
    buffer_text(text->out,
                strstr(tree_text(node, "null_order"), "FIRST") ? " NULLS FIRST" : " NULLS LAST");
}

static void write_window(struct spark_text *text, const json_t *node)
{
    if (!tree_is(node, "start", "UNBOUNDED_PRECEDING") ||
        !tree_is(node, "end", "CURRENT_ROW_RANGE") ||
        !tree_is(node, "exclude_clause", "NO_OTHER") ||
        json_is_object(json_object_get(node, "filter_expr")) ||
        json_array_size(json_object_get(node, "arg_orders")) > 0)
        spark_refuse(text, "a window with a frame or a filter");
    write_call(text, node);
    const json_t *partitions = json_object_get(node, "partitions");
    const json_t *orders = json_object_get(node, "orders");
    buffer_text(text->out, json_array_size(partitions) ? " OVER (PARTITION BY " : " OVER (");
    spark_list(text, partitions, ", ", spark_expression);
    buffer_text(text->out, json_array_size(orders) ? " ORDER BY " : "");
    spark_list(text, orders, ", ", spark_order);
    buffer_byte(text->out, ')');
}

/* ---- The rest ---- */

static void write_part(struct spark_text *text, const json_t *name)
{
    spark_name(text, json_string_value(name));
}

static void write_column(struct spark_text *text, const json_t *node)
{
    spark_list(text, json_object_get(node, "column_names"), ".", write_part);
}

static void write_star(struct spark_text *text, const json_t *node)
{
    for (struct tree_cursor at = {.parent = (json_t *)node}; tree_next(&at);)
        if (json_array_size(at.child) > 0 || json_is_true(json_object_get(node, "columns")))
            spark_refuse(text, "a * with EXCLUDE, REPLACE, RENAME or COLUMNS");
    if (text->counts_columns)
        spark_refuse(text, "a * under DISTINCT, a set operation or positions");
    if (*tree_text(node, "relation_name")) {
        spark_name(text, tree_text(node, "relation_name"));
        buffer_byte(text->out, '.');
    }
    buffer_byte(text->out, '*');
}

static void write_check(struct spark_text *text, const json_t *node)
{
    write_form(text, " WHEN @{when_expr} THEN @{then_expr}", node);
}

static void write_case(struct spark_text *text, const json_t *node)
{
    buffer_text(text->out, "CASE");
    spark_list(text, json_object_get(node, "case_checks"), "", write_check);
    write_form(text, " ELSE @{else_expr} END", node);
}

static void write_conjunction(struct spark_text *text, const json_t *node)
{
    buffer_byte(text->out, '(');
    spark_list(text, json_object_get(node, "children"),
               tree_is(node, "type", "CONJUNCTION_AND") ? " AND " : " OR ", spark_expression);
    buffer_byte(text->out, ')');
}

static void write_in(struct spark_text *text, const json_t *node)
{
    write_form(text, tree_is(node, "type", "COMPARE_IN") ? "(@0 IN (" : "(@0 NOT IN (", node);
    for (size_t i = 1; child(node, i); i++) {
        buffer_text(text->out, i > 1 ? ", " : "");
        spark_expression(text, child(node, i));
    }
    buffer_text(text->out, "))");
}

static void write_field(struct spark_text *text, const json_t *node)
{
    write_form(text, "(@0).", node);
    spark_name(text, constant_string(child(node, 1)));
}

static void write_subquery(struct spark_text *text, const json_t *node)
{
    bool is_any = tree_is(node, "subquery_type", "ANY");
    if (is_any && !tree_is(node, "comparison_type", "COMPARE_EQUAL"))
        spark_refuse(text, "ANY or ALL");
    write_form(text,
               is_any                                     ? "(@{child} IN ("
               : tree_is(node, "subquery_type", "EXISTS") ? "(EXISTS ("
                                                          : "((",
               node);
    spark_query(text, json_object_get(json_object_get(node, "subquery"), "node"));
    buffer_text(text->out, "))");
}

void spark_expression(struct spark_text *text, const json_t *node)
{
    static const struct {
        const char *type; /* or class */
        const char *form;
        void (*write)(struct spark_text *text, const json_t *node);
    } kinds[] = {
        {"COLUMN_REF", NULL, write_column},
        {"CONSTANT", NULL, write_constant},
        {"CAST", NULL, write_cast},
        {"FUNCTION", NULL, write_call},
        {"WINDOW", NULL, write_window},
        {"STAR", NULL, write_star},
        {"CASE", NULL, write_case},
        {"CONJUNCTION", NULL, write_conjunction},
        {"SUBQUERY", NULL, write_subquery},
        {"COMPARE_IN", NULL, write_in},
        {"COMPARE_NOT_IN", NULL, write_in},
        {"STRUCT_EXTRACT", NULL, write_field},
        {"COMPARE_EQUAL", "(@{left} = @{right})", NULL},
        {"COMPARE_NOTEQUAL", "(@{left} <> @{right})", NULL},
        {"COMPARE_LESSTHAN", "(@{left} < @{right})", NULL},
        {"COMPARE_LESSTHANOREQUALTO", "(@{left} <= @{right})", NULL},
        {"COMPARE_GREATERTHAN", "(@{left} > @{right})", NULL},
        {"COMPARE_GREATERTHANOREQUALTO", "(@{left} >= @{right})", NULL},
        {"COMPARE_DISTINCT_FROM", "(@{left} IS DISTINCT FROM @{right})", NULL},
        {"COMPARE_NOT_DISTINCT_FROM", "(@{left} IS NOT DISTINCT FROM @{right})", NULL},
        {"COMPARE_BETWEEN", "(@{input} BETWEEN @{lower} AND @{upper})", NULL},
        {"OPERATOR_NOT", "(NOT @0)", NULL},
        {"OPERATOR_IS_NULL", "(@0 IS NULL)", NULL},
        {"OPERATOR_IS_NOT_NULL", "(@0 IS NOT NULL)", NULL},
        {"OPERATOR_COALESCE", "coalesce(@*)", NULL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++) {
        if (!tree_is(node, "class", kinds[i].type) && !tree_is(node, "type", kinds[i].type))
            continue;
        if (kinds[i].form)
            write_form(text, kinds[i].form, node);
        else
            kinds[i].write(text, node);
        return;
    }
    spark_refuse(text,
                 arena_printf(text->arena, "an expression of kind %s", tree_text(node, "type")));
}
