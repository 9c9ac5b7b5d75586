/* Tells the node how a run is doing, as cdc/captures.h specifies. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/cdc/engine.h"

enum { TABLES_SHOWN_MAX = 500 };

/* In the order in which they are shown. */
enum state { PAUSED, SKIPPED, LOADING, REFRESHING, FOLLOWING, STATE_COUNT };

static const char *const state_names[] = {"paused", "skipped", "loading", "refreshing",
                                          "following"};

json_t *cdc_describe(const struct cdc_server *server, const char *schema, const char *name,
                     const struct error *trouble)
{
    char *source = cdc_name_of(server, schema, name);
    char *topic = cdc_topic_of(server, schema, name);
    bool has_trouble = trouble && trouble->code;
    json_t *table = json_pack("{s:s, s:s, s:s*, s:s*}", "source", source, "table", topic, "message",
                              has_trouble ? trouble->message : NULL, "hint",
                              has_trouble ? trouble->hint : NULL);
    free(source);
    free(topic);
    return table;
}

static enum state state_of(const struct cdc_shard *shard)
{
    const struct cdc_target *target = shard->target;
    if (target->problem.code)
        return PAUSED;
    if (target->is_stale || target->is_hidden)
        return LOADING;
    return shard->phase == CDC_FOLLOWING ? FOLLOWING : REFRESHING;
}

static json_t *describe_shard(const struct cdc_shard *shard, enum state state)
{
    const struct error *trouble = state == PAUSED ? &shard->target->problem
                                  : shard->listed ? &shard->listed->caution
                                                  : NULL;
    json_t *table = cdc_describe(shard->server, shard->schema, shard->name, trouble);
    if (state == PAUSED || shard->phase == CDC_FOLLOWING)
        return table;
    json_set_integer(table, "copied_rows", shard->copied_rows);
    json_set_integer(table, "row_estimate", MAX(shard->row_estimate, shard->copied_rows));
    if (shard->copy_delay)
        json_object_update_new(table,
                               json_pack("{s:s, s:s}", "message", shard->copy_delay, "hint", ""));
    return table;
}

/* Takes `table`. */
static void show(json_t *tables, json_t *table, enum state state)
{
    json_object_set_new(table, "state", json_string(state_names[state]));
    json_array_append_new(tables, table);
}

/* Gives how many are in that state. */
static size_t list_tables(const struct cdc_run *run, enum state state, json_t *tables)
{
    size_t count = state == LOADING ? run->waiting_tables : 0;
    for (; state == SKIPPED && count < json_array_size(run->skipped); count++)
        if (json_array_size(tables) < TABLES_SHOWN_MAX)
            show(tables, json_incref(json_array_get(run->skipped, count)), state);
    for (size_t i = 0; i < run->shards.count; i++) {
        if (state_of(cdc_shard_at(run, i)) != state)
            continue;
        count++;
        if (json_array_size(tables) < TABLES_SHOWN_MAX)
            show(tables, describe_shard(cdc_shard_at(run, i), state), state);
    }
    return count;
}

/* A log that has more is behind since its last transaction's commit. */
static int64_t find_behind_since_ms(struct cdc_run *run, bool is_copying)
{
    int64_t now_ms = cdc_wall_ms();
    if (!is_copying || !run->copying_since_ms)
        run->copying_since_ms = is_copying ? now_ms : 0;
    int64_t since_ms = is_copying ? run->copying_since_ms : INT64_MAX;
    for (const struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++)
        if (!at->is_idle)
            since_ms =
                MIN(since_ms, cdc_heard_us(at) ? MIN(cdc_heard_us(at) / 1000, now_ms) : now_ms);
    return since_ms == INT64_MAX ? 0 : since_ms;
}

bool cdc_report(struct cdc_run *run, struct error *err)
{
    json_t *tables = json_array();
    json_t *counts = json_object();
    struct buffer summary = {0};
    bool is_copying = run->believed_surveys == 0;
    for (enum state state = 0; state < STATE_COUNT; state++) {
        size_t count = list_tables(run, state, tables);
        json_set_integer(counts, state_names[state], (int64_t)count);
        is_copying |= count > 0 && (state == LOADING || state == REFRESHING);
        if (count > 0)
            buffer_printf(&summary, "%s%zu%s %s", summary.size ? ", " : "", count,
                          summary.size ? ""
                          : count == 1 ? " table"
                                       : " tables",
                          state_names[state]);
    }
    json_t *status =
        json_pack("{s:s, s:I, s:I, s:o, s:o}", "summary",
                  summary.size ? buffer_string(&summary) : "no table yet", "behind_since_ms",
                  (json_int_t)find_behind_since_ms(run, is_copying), "order",
                  (json_int_t)run->stored_order, "counts", counts, "tables", tables);
    buffer_free(&summary);
    return cdc_call(run, "POST", "status", status, NULL, err);
}
