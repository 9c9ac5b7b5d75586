#include "jobs/flow/run.h"

#include <stdlib.h>

#include "flows/work.h"
#include "iceberg/json.h"
#include "jobs/flow/feed/feed.h"
#include "sql/macros.h"
#include "sql/sandbox.h"
#include "sql/text.h"
#include "sql/view.h"

enum { IDLE_TICK_MS = 30000 };

/* ---- What operators call ---- */

/* A job keeps the macros that it was defined with. */
static bool expand_macros(struct flow *flow, const char *statement, const char **out,
                          struct error *err)
{
    const json_t *stored = json_object_get(json_object_get(flow->order, "plan"), PLAN_EXPANDED);
    *out = json_text_at(stored, statement);
    TRY(*out ||
        macros_expand(flow->site->library, &flow->session, statement, &flow->arena, out, err));
    if (*out == statement)
        return true;
    if (!json_object_get(flow->plan, PLAN_EXPANDED))
        json_object_set_new(flow->plan, PLAN_EXPANDED, json_object());
    json_object_set_new(json_object_get(flow->plan, PLAN_EXPANDED), statement, json_string(*out));
    return true;
}

bool flow_read_sql(struct flow *flow, const char *text, struct syntax *syntax, struct error *err)
{
    const char *end = text_statement_end(text);
    if (*end && *text_skip_blank(end + 1)) {
        error_set(err, ERROR_INVALID, "a job takes one query, and this has more statements");
        return error_hint(err, "Its time zone is UTC; AT TIME ZONE gives another.");
    }
    struct buffer quoted = {0};
    text_quote_default(arena_copy(&flow->arena, text, (size_t)(end - text)), &quoted);
    const char *statement = arena_copy(&flow->arena, quoted.data, quoted.size);
    buffer_free(&quoted);
    if (!*text_skip_blank(statement))
        return error_set(err, ERROR_INVALID, "the query is empty");
    TRY(expand_macros(flow, statement, &statement, err));
    if (text == flow->text)
        flow->text = statement;
    return syntax_read(&flow->session, statement, &flow->arena, syntax, err);
}

bool flow_adapt_sql(struct flow *flow, struct syntax *syntax, const char **out, struct error *err)
{
    struct buffer sql = {0};
    bool ok = syntax_adapt(&flow->session, syntax, NULL, &flow->source, flow->topic != NULL,
                           &flow->arena, &sql, err);
    *out = arena_copy(&flow->arena, sql.data, sql.size);
    buffer_free(&sql);
    return ok;
}

json_t *flow_plan_target(struct flow *flow, const char *topic, const struct schema *schema)
{
    json_t *target = sink_describe_target(topic, schema);
    if (!json_object_get(flow->plan, "targets"))
        json_object_set_new(flow->plan, "targets", json_array());
    json_array_append_new(json_object_get(flow->plan, "targets"), target);
    return target;
}

/* ---- Planning ---- */

/* A changelog does not tell of every record, so a keyed table's COLUMN_KAFKA cannot be followed. */
static void choose_columns(struct flow *flow)
{
    struct source *source = &flow->source;
    size_t kept = 0;
    source_choose_columns(source, 0, flow->text ? flow->text : "", &flow->arena);
    for (size_t i = 0; i < source->column_count; i++)
        if (!flow->is_keyed || strcmp(source->columns[i].field->name, COLUMN_KAFKA) != 0)
            source->columns[kept++] = source->columns[i];
    source->column_count = kept;
}

static bool create_relations(struct flow_run *run, struct error *err)
{
    struct flow *flow = &run->flow;
    const struct source *source = &flow->source;
    struct buffer sql = {0};
    choose_columns(flow);
    view_begin(source, "VIEW", &sql);
    bool ok = relation_create(&flow->session, source->columns, source->column_count, false, &sql,
                              &run->coming, err);
    buffer_text(&sql, "; CREATE TEMPORARY VIEW " FLOW_CHANGES " AS ");
    /* A table with columns of those names still serves the kinds that need no signs. */
    bool has_signs =
        !field_find_child(&metadata_schema(source->metadata)->root, bytes_of(COLUMN_SIGN)) &&
        !field_find_child(&metadata_schema(source->metadata)->root, bytes_of(COLUMN_ORDER));
    ok = ok &&
         relation_create(&flow->session, source->columns, source->column_count, has_signs, &sql,
                         &run->changes, err) &&
         duck_run(&flow->session, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}

static void begin(struct flow_run *run)
{
    struct flow *flow = &run->flow;
    flow->name = json_text_at(flow->order, "name");
    flow->definition = json_object_get(flow->order, "definition");
    flow->topic = json_text_at(flow->definition, "from");
    flow->topic = flow->topic ? flow->topic : json_text_at(flow->definition, "on");
    flow->text = json_text_at(flow->definition, "sql");
    flow->plan = json_object();
    flow->status = json_object();
    flow->wait_ms = IDLE_TICK_MS;
    run->state = arena_alloc(&flow->arena, 1, run->kind->state_bytes);
}

bool flow_run_plan(struct flow_run *run, struct error *err)
{
    struct flow *flow = &run->flow;
    const struct job_site *site = flow->site;
    const struct flow_operator *kind = run->kind;
    bool is_usable = true;
    begin(run);
    TRY(sandbox_open(&flow->session, store_io(site->store), site->scratch_folder,
                     site->memory_bytes, false, err));
    /* Batches are small, and more threads would only add to their cost. */
    TRY(duck_run(&flow->session, "SET threads = 1", err));
    TRY(!kind->choose || kind->choose(run->state, flow, err));
    TRY(!flow->topic || feed_load_source(flow, &is_usable, err));
    if (flow->topic)
        json_object_set_new(flow->plan, "source", json_string(flow->topic));
    TRY(!kind->prepare || kind->prepare(run->state, flow, err));
    if (!is_usable)
        return true;
    TRY(sandbox_seal(&flow->session, &flow->reach, err));
    TRY(!flow->topic || create_relations(run, err));
    run->is_planned = true;
    return kind->plan(run->state, flow, err);
}

void flow_run_end(struct flow_run *run)
{
    struct flow *flow = &run->flow;
    if (run->kind->close)
        run->kind->close(run->state);
    duck_close(&flow->session);
    sink_free(flow->sink);
    reach_free(&flow->reach);
    source_free(&flow->source);
    json_decref(flow->plan);
    json_decref(flow->note);
    json_decref(flow->status);
    arena_free(&flow->arena);
    key_set_free(&run->keys);
    free(run->picks);
}

/* ---- Batches ---- */

/* Each key's last change, if that leaves a row. */
static struct relation_rows find_coming(struct flow_run *run, const struct flow_batch *batch)
{
    uint32_t count = batch->end - batch->first;
    if (!batch->signs || !memchr(batch->signs + batch->first, UINT8_MAX, count))
        return (struct relation_rows){.rows = batch->rows, .first = batch->first, .count = count};
    struct key_columns key = key_columns_of(batch->rows);
    key_set_begin(&run->keys, &key, count);
    run->picks = mem_resize(run->picks, count, sizeof *run->picks);
    uint32_t at = count;
    for (uint32_t row = batch->end; row-- > batch->first;)
        if (key_set_add(&run->keys, row) == row && batch->signs[row] > 0)
            run->picks[--at] = row;
    return (struct relation_rows){
        .rows = batch->rows, .picks = run->picks + at, .count = count - at};
}

bool flow_run_take(struct flow_run *run, struct flow_batch batch, struct error *err)
{
    struct flow *flow = &run->flow;
    uint64_t written = sink_count(flow->sink);
    relation_show(run->coming, find_coming(run, &batch));
    relation_show(run->changes, (struct relation_rows){batch.rows, NULL, batch.first,
                                                       batch.end - batch.first, batch.signs});
    bool ok = run->kind->take(run->state, flow, &batch, err);
    relation_show(run->coming, (struct relation_rows){0});
    relation_show(run->changes, (struct relation_rows){0});
    if (ok || err->code != ERROR_LIMIT || sink_count(flow->sink) != written)
        return ok;
    uint32_t middle = batch.first + (batch.end - batch.first) / 2;
    TRY(middle > batch.first);
    middle += batch.signs && batch.signs[middle - 1] < 0 && batch.signs[middle] > 0;
    TRY(middle < batch.end);
    struct flow_batch later = batch;
    later.first = batch.end = middle;
    return flow_run_take(run, batch, err) && flow_run_take(run, later, err);
}
