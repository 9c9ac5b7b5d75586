/* A pipeline with --batch: its query runs once over whole tables, as `tarn sql` runs it, and all
 * its rows are one transaction. The note is {"rows": N} from then on. */
#include <inttypes.h>

#include "catalog/settings.h"
#include "iceberg/json.h"
#include "jobs/flow/feed/feed.h"
#include "jobs/flow/join/joins.h"
#include "jobs/flow/pipeline/rowwise.h"
#include "jobs/flow/pipeline/target.h"
#include "sql/text.h"

struct once {
    struct flow *flow;
    struct syntax syntax;
    const char *carried[KEY_COLUMNS_MAX];
    size_t key_count;
};

/* The target gets the key that it would get without --batch, where there is one. */
static void find_key(struct once *once, struct flow *flow)
{
    struct error ignored;
    bool is_usable = false;
    struct joins joins = {0};
    if (json_object_get(flow->definition, "key") || !feed_load_source(flow, &is_usable, &ignored) ||
        !is_usable || !flow->is_keyed || !joins_find(&joins, flow, &once->syntax, &ignored) ||
        !rowwise_check(flow, &once->syntax, NULL, &ignored) ||
        !rowwise_find_key(flow, &once->syntax, once->carried, &once->key_count, &ignored))
        once->key_count = 0;
    joins_free(&joins);
}

static bool choose(void *state, struct flow *flow, struct error *err)
{
    struct once *once = state;
    once->flow = flow;
    if (json_object_get(flow->definition, "since")) {
        error_set(err, ERROR_INVALID, "--batch reads whole tables, and takes no --since");
        return error_hint(err,
                          "Put the bound in the query: WHERE _kafka.timestamp >= '2024-06-01'");
    }
    TRY(flow_read_sql(flow, flow->text, &once->syntax, err));
    find_key(once, flow);
    json_object_set_new(flow->plan, "reads", json_pack("[s]", flow->topic));
    json_object_set_new(flow->plan, "mode", json_string("once"));
    flow->topic = NULL;
    return true;
}

/* `*` shows tarn's own columns where they hold something, but no record can fill them. */
static bool hide_own_columns(struct flow *flow, struct flow_query *query, struct error *err)
{
    static const char *const names[] = {COLUMN_RAW, COLUMN_RESCUED};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        if (text_find_word(flow->text, names[i]) ||
            !field_find_child(&query->result.schema->root, bytes_of(names[i])))
            continue;
        struct duck_session *session = query->session;
        const char *sql =
            arena_printf(&flow->arena, "SELECT * EXCLUDE (%s) FROM (%s\n)", names[i], query->sql);
        flow_query_free(query);
        TRY(flow_query_plan(query, session, sql, err));
    }
    return true;
}

static bool write_rows(struct flow *flow, struct flow_query *query, struct error *err)
{
    struct sink_target *target = NULL;
    TRY(target_open(flow, query, &target, err));
    do
        TRY(flow_query_next(query, err) &&
            sink_write(flow->sink, target, &query->rows, NULL, query->rows.count, err));
    while (query->rows.count > 0);
    return true;
}

static bool consume(void *context, struct duck_session *session, const char *sql, struct error *err)
{
    struct once *once = context;
    struct flow *flow = once->flow;
    struct flow_query query = {0};
    bool ok = flow_query_plan(&query, session, sql, err) && hide_own_columns(flow, &query, err) &&
              target_plan(flow, &query, once->carried, once->key_count, err) &&
              (!flow->sink || write_rows(flow, &query, err));
    flow_query_free(&query);
    return ok;
}

static bool run_query(void *state, struct flow *flow, struct error *err)
{
    struct sql_request request = {.query = flow->text, .consume = consume, .context = state};
    bool ok = sql_engine_run(flow->engine, &request, err);
    duck_close(&flow->engine->session);
    return ok;
}

static bool tick(void *state, struct flow *flow, struct error *err)
{
    if (!json_object_get(flow->note, "rows")) {
        TRY(run_query(state, flow, err));
        json_set_integer(flow->note, "rows", (int64_t)sink_count(flow->sink));
        flow->is_dirty = true;
    }
    flow->ending = arena_printf(&flow->arena, "wrote %" PRId64 " rows",
                                json_integer_at(flow->note, "rows", 0));
    return true;
}

static void close_once(void *state)
{
    syntax_free(&((struct once *)state)->syntax);
}

const struct flow_operator pipeline_once_operator = {
    .kind = "pipeline",
    .state_bytes = sizeof(struct once),
    .choose = choose,
    .plan = run_query,
    .tick = tick,
    .close = close_once,
};
