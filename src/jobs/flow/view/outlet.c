#include "jobs/flow/view/outlet.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "sql/rollup.h"

bool outlet_format_outputs(struct duck_session *session, const json_t *outputs,
                           const struct schema *columns, struct buffer *sql, struct error *err)
{
    buffer_text(sql, "SELECT ");
    for (size_t i = 0; i < columns->root.child_count; i++) {
        TRY(rollup_format(session, json_array_get(outputs, i), sql, err));
        buffer_text(sql, " AS ");
        duck_quote_name(sql, columns->root.children[i]->name);
        buffer_text(sql, ", ");
    }
    return true;
}

void outlet_mark_key(struct outlet *outlet, size_t column)
{
    struct field *field = outlet->schema->root.children[column];
    field->is_key = field->required = true;
}

bool outlet_plan(struct outlet *outlet, struct duck_session *session, const char *sql,
                 bool has_view_key, struct error *err)
{
    TRY(flow_query_plan(&outlet->query, session, sql, err));
    schema_free(outlet->schema);
    outlet->schema = schema_copy(outlet->query.result.schema);
    struct field *root = &outlet->schema->root;
    schema_remove(root->children[root->child_count - 1]);
    if (has_view_key)
        outlet_mark_key(outlet, root->child_count - 1);
    return true;
}

bool outlet_has_columns(const struct outlet *outlet, const struct schema *columns)
{
    struct buffer wanted = {0};
    struct buffer found = {0};
    for (size_t i = 0; i < columns->root.child_count; i++) {
        field_format_type(columns->root.children[i], &wanted);
        field_format_type(outlet->schema->root.children[i], &found);
    }
    bool is_same = bytes_equal(buffer_bytes(&wanted), buffer_bytes(&found));
    buffer_free(&wanted);
    buffer_free(&found);
    return is_same;
}

bool outlet_open(struct outlet *outlet, struct flow *flow, struct error *err)
{
    if (!outlet->opened || !schema_equal(outlet->opened, outlet->schema)) {
        TRY(sink_open(flow->sink, flow->name, outlet->schema, NULL, &outlet->target, err));
        schema_free(outlet->opened);
        outlet->opened = schema_copy(outlet->schema);
    }
    const struct field *given = &outlet->query.result.schema->root;
    struct schema *bound = outlet->bound = schema_copy(sink_schema(outlet->target));
    schema_add_copy(bound, &bound->root, bound->root.child_count,
                    given->children[given->child_count - 1]);
    return flow_query_bind(&outlet->query, bound, err);
}

static bool write_rows(struct outlet *outlet, struct sink *sink, bool *written, struct error *err)
{
    const struct rows *rows = &outlet->query.rows;
    const struct field *root = &rows->schema->root;
    const struct column *key[KEY_COLUMNS_MAX];
    for (size_t i = 0, count = 0; i < root->child_count; i++)
        if (root->children[i]->is_key)
            key[count++] = &rows->root.children[i];

    /* A key is in one row at most, so their order does not matter. */
    const int64_t *marks = rows->root.children[root->child_count - 1].values;
    uint32_t *picks = mem_alloc(rows->count * sizeof *picks);
    size_t kept_count = 0;
    size_t first_gone = rows->count;
    for (uint32_t row = 0; row < rows->count; row++) {
        picks[marks[row] < 0 ? --first_gone : kept_count++] = row;
        if (written)
            written[marks[row]] = true;
    }
    bool ok =
        sink_write(sink, outlet->target, rows, picks, kept_count, err) &&
        sink_delete(sink, outlet->target, key, picks + first_gone, rows->count - first_gone, err);
    free(picks);
    return ok;
}

bool outlet_run(struct outlet *outlet, struct flow *flow, bool *written, struct error *err)
{
    for (;;) {
        TRY(flow_query_next(&outlet->query, err));
        if (outlet->query.rows.count == 0)
            return true;
        TRY(write_rows(outlet, flow->sink, written, err));
    }
}

void outlet_drop_query(struct outlet *outlet)
{
    flow_query_free(&outlet->query);
    schema_free(outlet->bound);
    outlet->bound = NULL;
}

void outlet_free(struct outlet *outlet)
{
    outlet_drop_query(outlet);
    schema_free(outlet->schema);
    schema_free(outlet->opened);
    *outlet = (struct outlet){0};
}
