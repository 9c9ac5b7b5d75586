/* Checks the servers, and tells what a job would make of their tables. */
#include <stdlib.h>

#include "jobs/cdc/engine.h"

struct planning {
    struct cdc_run *run;
    json_t *tables;
    json_t *obstacles;
    struct map claims; /* by topic */
};

/* The first table to want a topic. */
struct claim {
    const struct cdc_server *server;
    const struct cdc_table *table;
};

static json_t *describe_columns(const struct cdc_run *run, const struct cdc_table *table)
{
    json_t *columns = json_array();
    struct schema *list = schema_new();
    struct buffer type = {0};
    for (const struct cdc_column *at = table->columns; at < table->columns + table->column_count;
         at++) {
        type.size = 0;
        field_format_type(cdc_declare(list, at->name, at->type, at->element), &type);
        json_array_append_new(
            columns,
            json_pack("{s:s, s:s*, s:s?}", "name", at->name, "source_type", at->source_type, "type",
                      cdc_omits(run, table, at->name) ? NULL : buffer_string(&type)));
    }
    if (cdc_shard_column(run, table))
        json_array_append_new(columns, json_pack("{s:s, s:s}", "name", cdc_shard_column(run, table),
                                                 "type", "string"));
    buffer_free(&type);
    schema_free(list);
    return columns;
}

static bool claim_topic(struct planning *planning, const struct cdc_server *server,
                        const struct cdc_table *table, const char *topic, struct error *err)
{
    struct claim *claim = map_get(&planning->claims, bytes_of(topic));
    if (claim)
        return cdc_check_sharing(server, table, claim->server, claim->table->schema,
                                 claim->table->name, err);
    TRY(cdc_check_vacant(planning->run, topic, &(bool){false}, err));
    claim = mem_alloc(sizeof *claim);
    *claim = (struct claim){server, table};
    map_put(&planning->claims, bytes_of(topic), claim);
    return true;
}

static bool map_table(struct planning *planning, const struct cdc_server *server,
                      const struct cdc_table *table, json_t *out, struct error *err)
{
    const struct cdc_run *run = planning->run;
    struct cdc_key key;
    json_t *settings = NULL;
    /* Also of a table that cannot be followed yet, so that a key can be chosen among them. */
    json_object_update_new(out,
                           json_pack("{s:I, s:o}", "row_estimate", (json_int_t)table->row_estimate,
                                     "columns", describe_columns(run, table)));
    TRY(cdc_choose_key(run, table, &key, err) &&
        claim_topic(planning, server, table, json_text_at(out, "table"), err) &&
        cdc_new_settings(run, table, &key, &settings, err));
    json_t *names = json_array();
    for (size_t i = 0; i < key.count; i++)
        json_array_append_new(names, json_string(table->columns[key.columns[i]].name));
    if (cdc_shard_column(run, table))
        json_array_append_new(names, json_string(cdc_shard_column(run, table)));
    json_object_update_new(out, json_pack("{s:o, s:O}", "key", names, "partition_by",
                                          json_object_get(settings, "tarn.partition-by")));
    if (table->caution.code)
        json_object_set_new(out, "caution",
                            json_pack("{s:s, s:s}", "message", table->caution.message, "hint",
                                      table->caution.hint));
    json_decref(settings);
    return true;
}

static bool plan_server(struct planning *planning, struct cdc_server *server, struct error *err)
{
    TRY(cdc_server_open(server, err));
    struct cdc_findings findings = {0};
    bool ok = server->driver->check(server->source, &findings, err);
    for (struct error *at = findings.items; ok && at < findings.items + findings.count; at++) {
        if (planning->run->server_count > 1)
            cdc_server_failed(server, at);
        json_array_append_new(planning->obstacles,
                              json_pack("{s:s, s:s}", "message", at->message, "hint", at->hint));
    }
    /* What is missing may be why the tables cannot be listed. */
    ok = ok && (server->driver->list(server->source, &server->listed, err) || findings.count > 0);
    cdc_findings_free(&findings);
    if (!ok)
        return cdc_server_failed(server, err);
    for (size_t i = 0; i < server->listed.count; i++) {
        const struct cdc_table *table = server->listed.items[i];
        json_t *entry = cdc_describe(server, table->schema, table->name, NULL);
        json_array_append_new(planning->tables, entry);
        if (!map_table(planning, server, table, entry, err))
            json_object_update_new(entry, cdc_describe(server, table->schema, table->name, err));
    }
    return true;
}

bool cdc_plan(struct cdc_run *run, json_t *answer, struct error *err)
{
    struct planning planning = {run, json_array(), .obstacles = json_array()};
    json_object_set_new(answer, "tables", planning.tables);
    json_object_set_new(answer, "obstacles", planning.obstacles);
    bool ok = true;
    for (size_t i = 0; ok && i < run->server_count; i++)
        ok = plan_server(&planning, &run->servers[i], err);
    json_object_set_new(answer, "idle_rules", cdc_idle_rules(run));
    map_free(&planning.claims, free);
    return ok;
}
