/* The worker's side of maintenance: runs one task on one table.
 *
 * The input is a JSON object with the "task", the table's "metadata" file, its "settings" and their
 * "defaults", and the other members of `struct upkeep`. The answer has "has_more" and "again_ms",
 * and "summary" and "details" if there was something to do. */
#include <stdlib.h>

#include "catalog/units.h"
#include "jobs/upkeep/task.h"

const char *const upkeep_task_names[UPKEEP_TASK_COUNT + 1] = {
    [UPKEEP_RETYPE] = "retype",         [UPKEEP_TTL] = "ttl",
    [UPKEEP_COMPACTION] = "compaction", [UPKEEP_MANIFESTS] = "manifests",
    [UPKEEP_EXPIRY] = "expiry",         [UPKEEP_ORPHANS] = "orphans",
};

static upkeep_run *const runs[UPKEEP_TASK_COUNT] = {
    [UPKEEP_RETYPE] = upkeep_retype,      [UPKEEP_TTL] = upkeep_ttl,
    [UPKEEP_COMPACTION] = upkeep_compact, [UPKEEP_MANIFESTS] = upkeep_manifests,
    [UPKEEP_EXPIRY] = upkeep_expire,      [UPKEEP_ORPHANS] = upkeep_orphans,
};

static bool answer(const struct job_site *site, struct upkeep_report *report, struct error *err)
{
    json_t *json = json_pack("{s:b, s:I, s:s*, s:O*}", "has_more", report->has_more, "again_ms",
                             (json_int_t)report->again_ms, "summary",
                             report->summary.size ? buffer_string(&report->summary) : NULL,
                             "details", report->details);
    char *text = json_dumps(json, JSON_COMPACT);
    bool ok = site->write(bytes_of(text ? text : ""), err);
    free(text);
    json_decref(json);
    return ok;
}

static bool run_task(int task, struct upkeep *upkeep, const char *metadata_file, struct error *err)
{
    struct store *store = upkeep->site->store;
    struct metadata *metadata = NULL;
    if (!*metadata_file)
        return error_set(err, ERROR_CONFLICT, "\"%s\" is not in the store yet", upkeep->topic);
    if (!metadata_load(store, metadata_file, &metadata, err)) {
        if (err->code == ERROR_NOT_FOUND) /* Later commits may have deleted it. */
            err->code = ERROR_CONFLICT;
        return false;
    }
    upkeep->metadata = metadata;
    upkeep->now_ms = store_io(store)->wall_ms(store_io(store));
    struct upkeep_report report = {0};
    bool ok = runs[task](upkeep, &report, err) && answer(upkeep->site, &report, err);
    buffer_free(&report.summary);
    json_decref(report.details);
    metadata_free(metadata);
    return ok;
}

static bool run_input(const struct job_site *site, json_t *input, struct error *err)
{
    struct settings settings;
    struct upkeep upkeep = {.site = site,
                            .settings = &settings,
                            .rescued = json_object_get(input, "rescued"),
                            .arguments = json_object_get(input, "arguments"),
                            .published = json_object_get(input, "published"),
                            .is_forced = json_is_true(json_object_get(input, "forced")),
                            .is_dry_run = json_is_true(json_object_get(input, "dry_run"))};
    const char *name = NULL;
    const char *file = NULL;
    json_int_t id = 0;
    json_int_t lease_ms = 0;
    int task = 0;
    if (json_unpack(input, "{s:s, s:s, s:I, s:s, s:s, s:s, s:s, s:I}", "task", &name, "topic",
                    &upkeep.topic, "id", &id, "namespace", &upkeep.name.namespace, "table",
                    &upkeep.name.table, "folder", &upkeep.own_folder, "metadata", &file, "lease_ms",
                    &lease_ms) != 0)
        return error_set(err, ERROR_PROTOCOL, "the input is not a step of maintenance");
    upkeep.topic_id = (uint64_t)id;
    upkeep.lease_ms = lease_ms;
    return units_parse_choice(name, upkeep_task_names, &task, err) &&
           settings_read(json_object_get(input, "settings"), json_object_get(input, "defaults"),
                         &settings, err) &&
           run_task(task, &upkeep, file, err);
}

bool job_upkeep(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *json = json_loadb((const char *)input.data, input.size, 0, NULL);
    bool ok = run_input(site, json, err);
    json_decref(json);
    return ok;
}
