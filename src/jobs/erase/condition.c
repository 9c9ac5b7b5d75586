#include "jobs/erase/condition.h"

#include <stdlib.h>

#include "jobs/slice/filter.h"
#include "sql/layout.h"
#include "sql/sandbox.h"
#include "sql/statement.h"
#include "sql/tree.h"

static bool fail(const struct condition *condition, struct error *err)
{
    if (condition->is_discreet) {
        error_format(err, ERROR_INVALID,
                     "the condition fails on some row, or a column has changed");
        error_format_hint(err, "`tarn erase --dry-run` shows the cause. Drop this job, and erase "
                               "again with a condition that suits.");
    }
    return false;
}

static void find_columns(struct condition *condition, json_t *node)
{
    const json_t *names = json_object_get(node, "column_names");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const struct field *field =
            name ? field_find_child(&condition->schema->root, bytes_of(name)) : NULL;
        if (field)
            *ARRAY_PUSH(condition->field_ids, condition->field_count) = field->id;
    }
    for (struct tree_cursor at = {.parent = node}; tree_next(&at);)
        find_columns(condition, at.child);
}

/* The text counts only as the tree of a WHERE clause, which is then written anew. */
static bool parse(struct condition *condition, const char *text, struct error *err)
{
    char *query = mem_printf("SELECT * FROM t WHERE\n%s", text);
    bool ok = tree_parse(&condition->session, query, &condition->tree, err);
    if (ok && !slice_check_filter(&condition->session, query, err)) {
        error_format(err, ERROR_INVALID, "the condition must depend on nothing but one row");
        ok =
            error_hint(err, "Leave out subqueries, aggregates, now(), random() and other clauses.");
    }
    free(query);
    TRY(ok);
    json_t *node = json_object_get(tree_query(condition->tree), "where_clause");
    condition->node = node;
    find_columns(condition, node);
    if (!tree_has_class(node, "COLUMN_REF") || tree_has_class(node, "STAR") ||
        tree_has_class(node, "WINDOW") || tree_has_class(node, "PARAMETER") ||
        tree_has_class(node, "POSITIONAL_REFERENCE")) {
        error_set(err, ERROR_INVALID, "the condition must name the columns that it tests");
        return error_hint(err, "To remove every row, use `tarn drop --purge`.");
    }
    return tree_expression_to_sql(&condition->session, node, &condition->sql, err);
}

static void format_column(const struct field *wanted, const struct field *given, struct buffer *sql)
{
    buffer_text(sql, "TRY_CAST(");
    layout_format_name(given, sql);
    buffer_text(sql, " AS ");
    layout_format_type(wanted, sql);
    buffer_text(sql, ") AS ");
    layout_format_name(wanted, sql);
}

static bool check_type(const struct condition *condition, struct error *err)
{
    duckdb_logical_type type = duck.prepared_statement_column_logical_type(condition->statement, 0);
    bool is_boolean = duck.get_type_id(type) == DUCKDB_TYPE_BOOLEAN;
    duck.destroy_logical_type(&type);
    if (is_boolean && condition->field_count > 0)
        return true;
    error_set(err, ERROR_INVALID, "the condition is not a test of a column, true or false");
    return error_hint(err, "Write a comparison, such as \"customer_id = 4711\".");
}

static bool bind(struct condition *condition, const struct schema *schema, struct error *err)
{
    const struct field *root = &condition->schema->root;
    if (condition->statement)
        duck.destroy_prepare(&condition->statement);
    /* Earlier relations stay registered, and know their fields by id. */
    schema_free(condition->bound);
    condition->bound = schema_copy(schema);
    struct source_column *columns = mem_zalloc(root->child_count, sizeof *columns);
    struct buffer sql = {0};
    buffer_printf(&sql, "SELECT %s FROM (SELECT ", buffer_string(&condition->sql));
    for (size_t i = 0; i < root->child_count; i++) {
        columns[i].field = condition->bound->root.children[i];
        buffer_text(&sql, i ? ", " : "");
        format_column(root->children[i], columns[i].field, &sql);
    }
    buffer_text(&sql, " FROM (");
    bool ok = relation_create(&condition->session, columns, root->child_count, false, &sql,
                              &condition->relation, err);
    buffer_text(&sql, "))");
    ok = ok &&
         statement_prepare(&condition->session, buffer_string(&sql), &condition->statement, err) &&
         check_type(condition, err);
    buffer_free(&sql);
    free(columns);
    return ok;
}

static bool set_up(struct condition *condition, const struct job_site *site, const char *time_zone,
                   struct error *err)
{
    struct buffer sql = {0};
    buffer_text(&sql, "SET threads = 1; SET TimeZone = ");
    duck_quote_string(&sql, strchr("+-", *time_zone) ? "UTC" : time_zone);
    bool ok = sandbox_open(&condition->session, store_io(site->store), site->scratch_folder,
                           site->memory_bytes, false, err) &&
              duck_run(&condition->session, buffer_string(&sql), err) &&
              sandbox_seal(&condition->session, &(struct reach){0}, err);
    buffer_free(&sql);
    return ok;
}

bool condition_open(struct condition *condition, const struct job_site *site, const char *text,
                    const struct schema *schema, const char *time_zone, struct error *err)
{
    condition->schema = schema;
    TRY(set_up(condition, site, time_zone, err));
    return (parse(condition, text, err) && bind(condition, schema, err)) || fail(condition, err);
}

void condition_close(struct condition *condition)
{
    if (condition->statement)
        duck.destroy_prepare(&condition->statement);
    duck_close(&condition->session);
    schema_free(condition->bound);
    buffer_free(&condition->sql);
    json_decref(condition->tree);
    free(condition->field_ids);
}

static bool collect(duckdb_result *result, struct buffer *out, struct error *err)
{
    for (;;) {
        duckdb_data_chunk chunk = NULL;
        TRY(duck_fetch(result, &chunk, err));
        if (!chunk)
            return true;
        const bool *values = duck_column(chunk, 0);
        const uint64_t *validity = duck.vector_get_validity(duck.data_chunk_get_vector(chunk, 0));
        for (idx_t row = 0, count = duck.data_chunk_get_size(chunk); row < count; row++)
            buffer_byte(out, duck_is_null(validity, row) ? TRUTH_UNKNOWN
                             : values[row]               ? TRUTH_YES
                                                         : TRUTH_NO);
        duck.destroy_data_chunk(&chunk);
    }
}

static bool test(struct condition *condition, const struct rows *rows, struct buffer *out,
                 struct error *err)
{
    TRY(schema_equal(condition->bound, rows->schema) || bind(condition, rows->schema, err));
    relation_show(condition->relation, (struct relation_rows){.rows = rows, .count = rows->count});
    duckdb_result result;
    size_t end = out->size + rows->count;
    TRY(duck_stream_prepared(condition->statement, &result, err));
    bool ok = collect(&result, out, err);
    duck.destroy_result(&result);
    return ok && (out->size == end ||
                  error_set(err, ERROR_INVALID, "the condition must give one answer for each row"));
}

bool condition_test(struct condition *condition, const struct rows *rows, struct buffer *out,
                    struct error *err)
{
    return rows->count == 0 || test(condition, rows, out, err) || fail(condition, err);
}
