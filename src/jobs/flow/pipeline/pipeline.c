/* Runs a query over each batch. Of a keyed source it sees each touched key's last row, and a key
 * for which it then gives no row is deleted. */
#include <stdlib.h>

#include "iceberg/json.h"
#include "jobs/flow/join/joins.h"
#include "jobs/flow/keys.h"
#include "jobs/flow/pipeline/rowwise.h"
#include "jobs/flow/pipeline/target.h"
#include "sql/text.h"

struct pipeline {
    struct syntax syntax;
    json_t *suspects;
    struct joins joins;
    struct flow_query query;
    struct sink_target *target;

    /* For a keyed source. Each array is in the order of the target's key. */
    const char *carried[KEY_COLUMNS_MAX];
    const struct field *source_key[KEY_COLUMNS_MAX];
    struct key_columns result_key;
    struct key_set touched; /* has each key's first row in the batch */
    struct buffer has_row;  /* for each of those, whether the query gave one */
    uint32_t *deleted;
};

static bool prepare(void *state, struct flow *flow, struct error *err)
{
    struct pipeline *pipeline = state;
    pipeline->suspects = json_array();
    TRY(flow_read_sql(flow, flow->text, &pipeline->syntax, err));
    TRY(joins_find(&pipeline->joins, flow, &pipeline->syntax, err));
    TRY(rowwise_check(flow, &pipeline->syntax, pipeline->suspects, err));
    /* So that the next layer can be defined while the source has no columns. */
    flow_plan_target(flow, json_text_at(flow->definition, "into"), &(struct schema){0});
    return true;
}

static bool explain_binding(const struct flow *flow, struct error *err)
{
    if (!flow->is_keyed || !text_find_word(err->message, COLUMN_KAFKA) ||
        !text_find_word(flow->text, COLUMN_KAFKA))
        return false;
    error_set(err, ERROR_INVALID, "the changes of a keyed table have no " COLUMN_KAFKA);
    return error_hint(err, "Follow %s__changelog, whose \"source\" names each record.",
                      flow->topic);
}

static bool plan(void *state, struct flow *flow, struct error *err)
{
    struct pipeline *pipeline = state;
    const char *sql = NULL;
    size_t key_count = 0;
    TRY(!flow->is_keyed ||
        rowwise_find_key(flow, &pipeline->syntax, pipeline->carried, &key_count, err));
    TRY(joins_keep_order(&pipeline->joins, flow, err));
    TRY(flow_adapt_sql(flow, &pipeline->syntax, &sql, err));
    bool binds = joins_plan(&pipeline->joins, flow, sql, err) &&
                 flow_query_plan(&pipeline->query, &flow->session, sql, err);
    TRY(rowwise_check_suspects(flow, &pipeline->syntax, pipeline->suspects, err));
    TRY(binds || explain_binding(flow, err));
    flow_narrow(flow, &pipeline->syntax);
    return target_plan(flow, &pipeline->query, pipeline->carried, key_count, err);
}

/* Rows are matched with their keys by value, so no key's type may convert. */
static bool match_keys(struct pipeline *pipeline, const struct flow *flow, struct error *err)
{
    const struct field *root = &metadata_schema(flow->source.metadata)->root;
    const struct rows *rows = &pipeline->query.rows;
    struct key_columns *key = &pipeline->result_key;
    size_t matched = 0;
    size_t count = 0;
    *key = key_columns_of(rows);
    for (size_t i = 0; i < root->child_count; i++) {
        const struct field *given = root->children[i];
        if (!given->is_key)
            continue;
        const struct field *field =
            field_find_child(&rows->schema->root, bytes_of(pipeline->carried[count++]));
        for (size_t j = 0; j < key->count; j++) {
            if (key->items[j]->field != field)
                continue;
            pipeline->source_key[j] = given;
            matched += type_equal(given->type, field->type) ||
                       type_promotes(given->type, field->type) ||
                       type_promotes(field->type, given->type);
        }
    }
    if (matched == count && key->count == count)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" does not have the key of \"%s\", with the same types",
              json_text_at(flow->definition, "into"), flow->topic);
    return error_hint(err, "Write to a new table, which then gets it.");
}

static bool open_target(void *state, struct flow *flow, struct error *err)
{
    struct pipeline *pipeline = state;
    return target_open(flow, &pipeline->query, &pipeline->target, err) &&
           (!flow->is_keyed || match_keys(pipeline, flow, err));
}

static void note_touched(struct pipeline *pipeline, const struct flow_batch *batch)
{
    struct key_columns key = {.count = pipeline->result_key.count};
    for (size_t i = 0; i < key.count; i++)
        key.items[i] = rows_column(batch->rows, pipeline->source_key[i]);
    key_set_begin(&pipeline->touched, &key, batch->end - batch->first);
    pipeline->has_row.size = 0;
    uint8_t *has_row = buffer_extend(&pipeline->has_row, batch->end);
    for (uint32_t row = batch->first; row < batch->end; row++)
        has_row[row] = key_set_add(&pipeline->touched, row) != row;
}

static bool note_given(struct pipeline *pipeline, struct error *err)
{
    for (uint32_t row = 0; row < pipeline->query.rows.count; row++) {
        int64_t first = key_set_find(&pipeline->touched, &pipeline->result_key, row);
        if (first == KEY_SET_NONE || pipeline->has_row.data[first]) {
            error_set(err, ERROR_INVALID, "the query gives two rows for one key, or changes a key");
            return error_hint(err, "Make it give at most one row for each of the source's, or use "
                                   "`tarn view NAME --materialized`.");
        }
        pipeline->has_row.data[first] = true;
    }
    return true;
}

/* A key whose first change is its coming was never in the target. */
static bool delete_others(struct pipeline *pipeline, struct flow *flow,
                          const struct flow_batch *batch, struct error *err)
{
    size_t count = 0;
    pipeline->deleted = mem_resize(pipeline->deleted, batch->end, sizeof *pipeline->deleted);
    for (uint32_t row = batch->first; row < batch->end; row++)
        if (!pipeline->has_row.data[row] && batch->signs[row] < 0)
            pipeline->deleted[count++] = row;
    return sink_delete(flow->sink, pipeline->target, pipeline->touched.columns.items,
                       pipeline->deleted, count, err);
}

static bool take(void *state, struct flow *flow, const struct flow_batch *batch, struct error *err)
{
    struct pipeline *pipeline = state;
    const struct rows *rows = &pipeline->query.rows;
    TRY(joins_fetch(&pipeline->joins, flow, err));
    if (flow->is_keyed)
        note_touched(pipeline, batch);
    do {
        TRY(flow_query_next(&pipeline->query, err));
        TRY(!flow->is_keyed || note_given(pipeline, err));
        TRY(sink_write(flow->sink, pipeline->target, rows, NULL, rows->count, err));
    } while (rows->count > 0);
    return !flow->is_keyed || delete_others(pipeline, flow, batch, err);
}

static void close_pipeline(void *state)
{
    struct pipeline *pipeline = state;
    flow_query_free(&pipeline->query);
    joins_free(&pipeline->joins);
    json_decref(pipeline->suspects);
    syntax_free(&pipeline->syntax);
    key_set_free(&pipeline->touched);
    buffer_free(&pipeline->has_row);
    free(pipeline->deleted);
}

const struct flow_operator pipeline_operator = {
    .kind = "pipeline",
    .state_bytes = sizeof(struct pipeline),
    .prepare = prepare,
    .plan = plan,
    .open = open_target,
    .take = take,
    .close = close_pipeline,
};
