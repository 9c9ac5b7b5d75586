#include "jobs/flow/view/projection.h"

#include "catalog/keying.h"

/* The source's key. */
struct key {
    struct buffer names;             /* quoted, with commas between */
    size_t outputs[KEY_COLUMNS_MAX]; /* those that are its columns */
    size_t output_count;
    bool is_output; /* all of it, so that it is the view's key too */
};

static void find_key(const struct flow *flow, const json_t *outputs, struct key *key)
{
    const struct field *root = &metadata_schema(flow->source.metadata)->root;
    size_t count = 0;
    for (size_t i = 0; i < root->child_count; i++) {
        if (!root->children[i]->is_key)
            continue;
        buffer_text(&key->names, count++ ? ", " : "");
        duck_quote_name(&key->names, root->children[i]->name);
        json_t *column = rollup_column(root->children[i]->name);
        size_t index = rollup_find(outputs, column);
        json_decref(column);
        if (index < json_array_size(outputs))
            key->outputs[key->output_count++] = index;
    }
    key->is_output = key->output_count == count;
}

/* Of each key's changes that pass the filter, the last says what becomes of its row. */
static bool format_query(struct flow *flow, const struct rollup *rollup,
                         const struct schema *columns, struct key *key, struct buffer *sql,
                         struct error *err)
{
    TRY(outlet_format_outputs(&flow->session, rollup->outputs, columns, sql, err));
    if (!key->is_output)
        buffer_printf(sql, "json_array(%s)::VARCHAR AS " COLUMN_VIEW_KEY ", ",
                      buffer_string(&key->names));
    buffer_text(sql, COLUMN_SIGN "::BIGINT AS " OUTLET_MARK " FROM (FROM " FLOW_CHANGES);
    if (rollup->filter) {
        buffer_text(sql, " WHERE ");
        TRY(rollup_format(&flow->session, rollup->filter, sql, err));
    }
    if (flow->is_keyed)
        buffer_printf(
            sql, " QUALIFY row_number() OVER (PARTITION BY %s ORDER BY " COLUMN_ORDER " DESC) = 1",
            buffer_string(&key->names));
    buffer_byte(sql, ')');
    return true;
}

bool projection_plan(struct outlet *outlet, struct flow *flow, const struct rollup *rollup,
                     const struct schema *columns, struct error *err)
{
    struct key key = {.is_output = true};
    if (flow->is_keyed)
        find_key(flow, rollup->outputs, &key);
    struct buffer sql = {0};
    bool ok = format_query(flow, rollup, columns, &key, &sql, err) &&
              outlet_plan(outlet, &flow->session, arena_strdup(&flow->arena, buffer_string(&sql)),
                          !key.is_output, err);
    for (size_t i = 0; ok && key.is_output && i < key.output_count; i++)
        outlet_mark_key(outlet, key.outputs[i]);
    buffer_free(&sql);
    buffer_free(&key.names);
    return ok;
}
