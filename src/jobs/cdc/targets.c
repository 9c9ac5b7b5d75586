/* A run's tables in the node. */
#include <stdlib.h>

#include "catalog/names.h"
#include "client/client.h"
#include "iceberg/metadata.h"
#include "jobs/cdc/engine.h"

bool cdc_is_refusal(const struct error *err)
{
    return err->code == ERROR_INVALID || err->code == ERROR_EXISTS || err->code == ERROR_LIMIT ||
           err->code == ERROR_UNSUPPORTED;
}

static bool call_table(struct cdc_run *run, const char *method, const char *topic, json_t *body,
                       json_t **out, struct error *err)
{
    char *path = client_table_path(topic, "");
    bool ok = cdc_call(run, method, path + strlen("/api/v1"), body, out, err);
    free(path);
    return ok;
}

static void forget_schema(struct cdc_target *target)
{
    schema_free(target->schema);
    target->schema = NULL;
}

/* `found` is NULL if the job has no such table. */
static void take_finding(struct cdc_run *run, struct cdc_target *target, const json_t *found)
{
    uint64_t id = (uint64_t)json_integer_at(found, "id", 0);
    const char *declared = found ? json_text_at(found, "columns") : "";
    if (id != target->id) {
        target->id = id;
        target->shipped_count = 0;
        target->is_stale = true;
        target->problem.code = ERROR_NONE;
        json_decref(target->settings);
        target->settings = NULL;
        cdc_target_touch(run, target);
    }
    target->is_hidden = json_is_true(json_object_get(found, "loading"));
    if (target->declared && strcmp(target->declared, declared) == 0 && !target->is_stale)
        return;
    free(target->declared);
    target->declared = mem_strdup(declared);
    target->doubts_columns = true;
    forget_schema(target);
}

bool cdc_targets_look(struct cdc_run *run, struct error *err)
{
    json_t *tables = NULL;
    TRY(cdc_call(run, "GET", "tables", NULL, &tables, err));
    for (size_t i = 0; i < run->targets.count; i++) {
        struct cdc_target *target = cdc_target_at(run, i);
        take_finding(run, target, json_object_get(tables, target->topic));
    }
    json_decref(tables);
    return true;
}

bool cdc_check_vacant(struct cdc_run *run, const char *topic, bool *exists, struct error *err)
{
    json_t *table = NULL;
    *exists = call_table(run, "GET", topic, NULL, &table, err);
    if (!*exists)
        return err->code == ERROR_NOT_FOUND;
    const json_t *settings = json_object_get(table, "settings");
    const char *owner = json_text_at(json_object_get(settings, SETTING_CDC), "value");
    const char *mirror = json_text_at(json_object_get(settings, SETTING_MIRROR), "value");
    const json_t *offsets = json_object_get(table, "offsets");
    bool is_empty = json_integer_at(table, "rows", -1) == 0 && mirror && !*mirror;
    for (size_t i = 0; i < json_array_size(offsets); i++)
        is_empty &= json_integer_at(json_array_get(offsets, i), "end", 0) == 0;
    bool ok = owner && (*owner ? strcmp(owner, run->name) == 0 : is_empty);
    if (!ok && owner && *owner)
        error_format(err, ERROR_EXISTS, "\"%s\" belongs to the job \"%s\"", topic, owner);
    else if (!ok)
        error_format(err, ERROR_EXISTS, "\"%s\" exists, and is not an empty table", topic);
    json_decref(table);
    return ok || error_hint(err, "Drop or rename it here, or choose another --namespace.");
}

/* Takes `settings`. One that was made beforehand keeps those that shape it. */
static bool take_over(struct cdc_run *run, const char *topic, json_t *settings, struct error *err)
{
    json_object_del(settings, "tarn.columns");
    json_object_del(settings, "tarn.partition-by");
    json_object_del(settings, "retention.ms");
    json_object_update_new(settings,
                           json_pack("{s:s, s:s}", "tarn.sequence", "", "tarn.aggregate", ""));
    return call_table(run, "PATCH", topic, json_pack("{s:o}", "settings", settings), NULL, err);
}

static bool create(struct cdc_run *run, const char *topic, json_t *settings, struct error *err)
{
    json_t *body =
        json_pack("{s:s, s:i, s:o}", "name", topic, "partitions", 1, "settings", settings);
    if (cdc_call(run, "POST", "/tables", body, NULL, err))
        return true;
    if (err->code == ERROR_CONFLICT) /* Its name clashes with another's. */
        err->code = ERROR_EXISTS;
    return false;
}

/* `*out` is the caller's, and NULL if the job has no such table. */
static bool ask_about(struct cdc_run *run, const struct cdc_target *target, json_t **out,
                      struct error *err)
{
    json_t *tables = NULL;
    char *path = mem_printf("tables?topic=%s", target->topic);
    bool ok = cdc_call(run, "GET", path, NULL, &tables, err);
    *out = json_incref(json_object_get(tables, target->topic));
    json_decref(tables);
    free(path);
    return ok;
}

static bool find_own(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    json_t *found;
    TRY(ask_about(run, target, &found, err));
    take_finding(run, target, found);
    json_decref(found);
    return true;
}

bool cdc_target_lag(struct cdc_run *run, const struct cdc_target *target, int64_t *lag_ms,
                    struct error *err)
{
    json_t *found;
    TRY(ask_about(run, target, &found, err));
    *lag_ms = json_integer_at(json_object_get(found, "status"), "lag_ms", 0);
    json_decref(found);
    return true;
}

bool cdc_target_make(struct cdc_run *run, struct cdc_target *target, const struct cdc_table *table,
                     const struct cdc_key *key, struct error *err)
{
    TRY(find_own(run, target, err));
    if (target->id)
        return true;
    bool exists;
    json_t *settings = NULL;
    TRY(cdc_check_vacant(run, target->topic, &exists, err) &&
        cdc_new_settings(run, table, key, &settings, err));
    TRY((exists ? take_over : create)(run, target->topic, settings, err));
    TRY(find_own(run, target, err));
    return target->id || error_set(err, ERROR_CONFLICT, "\"%s\" has gone again", target->topic);
}

bool cdc_target_load_schema(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    if (target->schema)
        return true;
    const struct sql_catalog *catalog = run->site->catalog;
    struct flat_name name;
    struct metadata *metadata = NULL;
    names_split(target->topic, &name);
    TRY(catalog->load_committed(
        catalog->context, (struct table_name){name.namespace_name, name.table}, &metadata, err));
    target->schema = schema_copy(metadata_schema(metadata));
    metadata_free(metadata);
    return cdc_keep_alive(run, err);
}

bool cdc_target_alter(struct cdc_run *run, struct cdc_target *target, json_t *changes, bool hides,
                      struct error *err)
{
    if (hides && !target->is_hidden)
        json_object_set_new(changes, "settings", json_pack("{s:s}", SETTING_LOADING, "true"));
    if (json_object_size(changes) == 0) {
        json_decref(changes);
        return true;
    }
    forget_schema(target);
    TRY(call_table(run, "PATCH", target->topic, changes, NULL, err));
    target->is_hidden |= hides;
    return true;
}

bool cdc_target_configure(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    json_t *wanted = json_object_get(run->definition, "settings");
    if (json_equal(wanted, target->settings))
        return true;
    json_t *changes = json_copy(wanted);
    const char *name;
    json_t *value;
    json_object_foreach(target->settings, name, value)
        if (!json_object_get(wanted, name))
            json_object_set_new(changes, name, json_null());
    TRY(call_table(run, "PATCH", target->topic, json_pack("{s:o}", "settings", changes), NULL,
                   err));
    json_decref(target->settings);
    target->settings = json_incref(wanted);
    cdc_target_touch(run, target);
    return true;
}

bool cdc_targets_show(struct cdc_run *run, struct error *err)
{
    for (size_t i = 0; run->may_have_whole_targets && i < run->targets.count; i++) {
        struct cdc_target *target = cdc_target_at(run, i);
        if (!target->is_hidden || !cdc_target_is_past(target, CDC_LOADING))
            continue;
        TRY(call_table(run, "PATCH", target->topic,
                       json_pack("{s:{s:n}}", "settings", SETTING_LOADING), NULL, err));
        target->is_hidden = false;
    }
    run->may_have_whole_targets = false;
    return true;
}

bool cdc_targets_publish(struct cdc_run *run, struct error *err)
{
    json_t *whole = json_array();
    json_t *loading = json_array();
    json_t *left = json_array();
    int64_t watermark_us = boundaries_watermark_us(&run->boundaries);
    for (size_t i = 0; i < run->targets.count; i++) {
        struct cdc_target *target = cdc_target_at(run, i);
        bool is_whole = !target->is_hidden && cdc_target_is_past(target, CDC_REFRESHING) &&
                        watermark_us >= target->copied_us;
        bool has_source = target->shard_count > 0 || target->wanted_in == run->believed_surveys;
        if (target->id && (has_source || !target->has_left))
            json_array_append_new(!has_source ? left
                                  : is_whole  ? whole
                                              : loading,
                                  json_string(target->topic));
        target->has_left = !has_source;
    }
    bool ok = boundaries_publish(&run->boundaries, run->site->client, whole, loading, left, err);
    json_decref(whole);
    json_decref(loading);
    json_decref(left);
    return ok;
}
