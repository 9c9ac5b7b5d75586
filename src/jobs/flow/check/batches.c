/* A check that runs on each batch. The node lets its table be ready as far as it has read, unless a
 * failure is open. */
#include "jobs/flow/check/check.h"
#include "jobs/flow/check/verdicts.h"
#include "jobs/flow/link.h"

struct batches {
    struct verdicts verdicts;
    struct syntax syntax;
    duckdb_prepared_statement prepared;
};

static bool prepare(void *state, struct flow *flow, struct error *err)
{
    struct syntax *syntax = &((struct batches *)state)->syntax;
    TRY(check_begin_plan(flow, "on each batch", err) &&
        flow_read_sql(flow, flow->text, syntax, err));
    bool is_plain = syntax->tree && !syntax->names_vaguely && syntax->reference_count > 0;
    for (size_t i = 0; i < syntax->reference_count; i++)
        is_plain &= table_name_equal(syntax->references[i], flow->source.name);
    if (is_plain)
        return true;
    error_set(err, ERROR_INVALID, "a check of each batch reads \"%s\" and no other table",
              flow->topic);
    return error_hint(err, "One with --each partition may read any table or view.");
}

static bool plan(void *state, struct flow *flow, struct error *err)
{
    struct batches *batches = state;
    const char *sql = NULL;
    return flow_adapt_sql(flow, &batches->syntax, &sql, err) &&
           probe_prepare(&flow->session, sql, &batches->prepared, err);
}

static bool open_batches(void *state, struct flow *flow, struct error *err)
{
    return verdicts_open(&((struct batches *)state)->verdicts, flow, err);
}

/* The job as the node describes it, with the offsets of its last commit. */
static bool describe_job(const struct flow *flow, json_t **out, struct error *err)
{
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, flow->name);
    bool ok = client_call(flow->site->client, "GET", buffer_string(&path), NULL, out, err);
    buffer_free(&path);
    return ok;
}

static bool take(void *state, struct flow *flow, const struct flow_batch *batch, struct error *err)
{
    struct batches *batches = state;
    if (batch->signs && !memchr(batch->signs + batch->first, 1, batch->end - batch->first))
        return true;
    struct finding finding;
    TRY(probe_run(batches->prepared, &finding, err));
    /* A changelog's offsets say nothing of its table's rows. */
    json_t *job = NULL;
    if (finding.rows > 0 && !flow->is_keyed && verdicts_want_offsets(&batches->verdicts) &&
        !describe_job(flow, &job, err)) {
        json_decref(finding.sample);
        return false;
    }
    json_t *offsets = json_object_get(json_object_get(job, "details"), "offsets");
    verdicts_add_batch(&batches->verdicts, finding, json_is_array(offsets) ? offsets : NULL);
    json_decref(job);
    return true;
}

static bool tick(void *state, struct flow *flow, struct error *err)
{
    struct batches *batches = state;
    TRY(verdicts_tick(&batches->verdicts, err));
    flow->wait_ms = verdicts_wait_ms(&batches->verdicts);
    return true;
}

static bool committed(void *state, struct flow *flow, struct error *err)
{
    struct batches *batches = state;
    (void)err;
    check_outbox_send(&batches->verdicts.outbox);
    flow->wait_ms = verdicts_wait_ms(&batches->verdicts);
    return true;
}

static void close_batches(void *state)
{
    struct batches *batches = state;
    if (batches->prepared)
        duck.destroy_prepare(&batches->prepared);
    syntax_free(&batches->syntax);
    verdicts_close(&batches->verdicts);
}

const struct flow_operator check_batches_operator = {
    .kind = FLOW_CHECK,
    .state_bytes = sizeof(struct batches),
    .prepare = prepare,
    .plan = plan,
    .open = open_batches,
    .take = take,
    .tick = tick,
    .committed = committed,
    .close = close_batches,
};
