#include "jobs/erase/step.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/units.h"
#include "client/client.h"
#include "iceberg/json.h"
#include "jobs/erase/erasing.h"
#include "jobs/outside.h"

void erasing_add_unreached(struct erasing *erasing, json_t *what, const char *remedy)
{
    json_array_append_new(erasing->unreached,
                          json_pack("{s:o, s:s}", "what", what, "remedy", remedy));
}

bool erasing_load(const struct erasing *erasing, const struct subject *subject,
                  struct metadata **out, struct error *err)
{
    const struct sql_catalog *catalog = erasing->site->catalog;
    return erasing->folder ? outside_load(erasing->site->client, subject->name, out, err)
                           : catalog->load(catalog->context, subject->name, out, err);
}

bool erasing_post(const struct erasing *erasing, const struct subject *subject, const char *route,
                  json_t *body, json_t **out, struct error *err)
{
    char *suffix = mem_printf("%s?id=%" PRId64, route, subject->id);
    char *path = client_table_path(subject->topic, suffix);
    bool ok = client_call(erasing->site->client, "POST", path, body, out, err);
    free(path);
    free(suffix);
    json_decref(body);
    return ok;
}

bool erasing_store(const struct erasing *erasing, struct error *err)
{
    return findings_store(&erasing->findings, store_io(erasing->site->store), erasing->folder, err);
}

static bool read_subjects(struct erasing *erasing, const json_t *order, struct error *err)
{
    for (enum erasure_part part = 0; part < PART_COUNT; part++) {
        const json_t *table = json_array_get(json_object_get(order, "tables"), part);
        struct subject *subject = &erasing->subjects[part];
        *subject = (struct subject){
            .topic = json_text_at(table, "name"),
            .name = {json_text_at(table, "namespace"), json_text_at(table, "table")},
            .own_folder = json_text_at(table, "folder"),
            .id = json_integer_at(table, "id", 0),
            .part = part};
        TRY(!subject->topic ||
            settings_read(json_object_get(table, "settings"), json_object_get(order, "defaults"),
                          &subject->settings, err));
    }
    return erasing->subjects[PART_TABLE].topic ||
           error_set(err, ERROR_PROTOCOL, "the input is not a step of an erasure");
}

static bool check_format(const struct metadata *metadata, struct error *err)
{
    if (metadata_format_version(metadata) >= 2)
        return metadata_check_writable(metadata, err);
    error_set(err, ERROR_UNSUPPORTED, "rows cannot be erased from a table of format 1");
    return error_hint(err, "Raise its format-version to 2.");
}

static bool open_judge(struct erasing *erasing, const char *condition, struct error *err)
{
    const struct subject *table = &erasing->subjects[PART_TABLE];
    struct metadata *metadata = NULL;
    bool ok = erasing_load(erasing, table, &metadata, err) && check_format(metadata, err) &&
              judge_open(&erasing->judge, erasing->site, condition, &table->settings,
                         metadata_schema(metadata), err);
    metadata_free(metadata);
    return ok;
}

static bool count_all(struct erasing *erasing, struct error *err)
{
    TRY(table_search_keys(erasing, err));
    for (size_t part = 0; part < PART_COUNT; part++)
        TRY(table_erase(erasing, &erasing->subjects[part], err));
    return true;
}

static bool do_stage(struct erasing *erasing, enum erasure_stage stage, const char *condition,
                     struct error *err)
{
    TRY(findings_load(&erasing->findings, store_io(erasing->site->store), erasing->folder, err));
    if (stage == ERASURE_COMMIT)
        return erasing_post(erasing, &erasing->subjects[PART_TABLE], "/flush", NULL, NULL, err);
    if (stage == ERASURE_SWEEP) {
        for (size_t part = 0; part < PART_COUNT; part++)
            TRY(sweep_folder(erasing, &erasing->subjects[part], err));
        return true;
    }
    if (stage == ERASURE_SEARCH)
        return erasing->findings.has_keys ||
               (open_judge(erasing, condition, err) && table_search_keys(erasing, err) &&
                erasing_store(erasing, err));
    const struct subject *subject = &erasing->subjects[stage - ERASURE_TABLE];
    return !subject->topic ||
           (open_judge(erasing, condition, err) && table_erase(erasing, subject, err));
}

static bool do_task(struct erasing *erasing, const json_t *order, struct error *err)
{
    const char *task = json_text_at(order, "task");
    const char *condition = json_text_at(order, "where");
    int stage = 0;
    TRY(read_subjects(erasing, order, err));
    if (erasing->folder)
        return units_parse_choice(task, erasure_stage_names, &stage, err) &&
               do_stage(erasing, (enum erasure_stage)stage, condition, err);
    return open_judge(erasing, condition, err) &&
           (strcmp(task, ERASURE_CHECK) == 0 || count_all(erasing, err));
}

/* A job's errors are stored and logged, and a path may have a partition's value: "email=.../". */
static void hide_partitions(char *text)
{
    for (char *at = strchr(text, '='); at; at = strchr(at + 1, '=')) {
        size_t size = strcspn(at + 1, "/ \"");
        memmove(at + 1, at + 1 + size, strlen(at + 1 + size) + 1);
    }
}

bool job_erase(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct erasing erasing = {
        .site = site, .folder = json_text_at(order, "folder"), .unreached = json_array()};
    erasing.judge.findings = &erasing.findings;
    erasing.judge.condition.is_discreet = erasing.folder;
    bool ok = do_task(&erasing, order, err);
    json_t *answer = json_pack("{s:s, s:O*, s:o}", "summary", "finished", "found",
                               erasing.findings.counts, "unreached", erasing.unreached);
    ok = ok && job_answer(site, answer, err);
    if (!ok && erasing.folder)
        hide_partitions(err->message);
    json_decref(answer);
    judge_close(&erasing.judge);
    findings_free(&erasing.findings);
    json_decref(order);
    return ok;
}
