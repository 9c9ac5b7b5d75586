/* The retype task. Its arguments, when somebody asks, are an object from path to type. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "catalog/column_notes.h"
#include "jobs/outside.h"
#include "jobs/retype/retype.h"
#include "table/alter_columns.h"
#include "table/misfits.h"

enum {
    RESTARTS_MAX = 5,
    ROUNDS_MAX = 20,
    /* Rounds go on beside the writer for as long as each is much shorter than the last. */
    FREE_ROUNDS_MAX = 5,
    SHORT_ROUND_MS = 500,
    LULL_MS_MIN = 5000,
    LULL_MS_MAX = 60000,
    LULL_ROUNDS = 4, /* its length, in rounds as long as the last */
};

static bool call_table(const struct upkeep *upkeep, const char *suffix, json_t *body, json_t **out,
                       struct error *err)
{
    char *path = client_table_path(upkeep->topic, suffix);
    bool ok = client_call(upkeep->site->client, body ? "POST" : "GET", path, body, out, err);
    json_decref(body);
    free(path);
    return ok;
}

static bool set_lull(const struct upkeep *upkeep, int64_t duration_ms, bool *is_held,
                     struct error *err)
{
    json_t *answer = NULL;
    TRY(call_table(upkeep, "/lull", json_pack("{s:I}", "duration_ms", (json_int_t)duration_ms),
                   &answer, err));
    *is_held = json_is_true(json_object_get(answer, "held"));
    json_decref(answer);
    return true;
}

static int64_t now_ms(const struct upkeep *upkeep)
{
    struct io *io = store_io(upkeep->site->store);
    return io->wall_ms(io);
}

static void forget_work(struct retype *retype)
{
    for (size_t i = 0; i < retype->inputs.count; i++)
        retype_input_free(retype->inputs.entries[i].value, false);
    map_free(&retype->inputs, NULL);
    retype_round_free(retype->round);
    retype->round = NULL;
    retype->last_old_id = 0;
    retype->must_restart = false;
}

/* ---- A double that would do harm ---- */

static bool does_harm(const struct retype *retype, const json_t *rescues, size_t index)
{
    const struct retyped *counts = &retype->counts[index];
    const struct field *field =
        schema_find_id(metadata_schema(retype->upkeep->metadata), counts->old_id);
    uint64_t fractions = (uint64_t)misfits_fractions(json_object_get(rescues, "fractions"), field);
    return !retype->is_asked && fractions > 0 &&
           counts->displaced > MAX(counts->recovered, fractions);
}

/* A column of large ids must not turn to nulls for the sake of one stray fraction. Such a column
 * is noted as fixed, so that this is found out only once. */
static bool spare_columns(struct retype *retype, const json_t *rescues,
                          struct upkeep_report *report, struct error *err)
{
    const struct upkeep *upkeep = retype->upkeep;
    const struct retype_round *round = retype->round;
    json_t *explicit = json_deep_copy(round->properties);
    json_t *notes = column_notes_read(explicit);
    for (size_t i = 0; i < retype->column_count; i++) {
        const struct field *field =
            schema_find_id(metadata_schema(round->before), retype->columns[i].id);
        if (!does_harm(retype, rescues, i))
            continue;
        json_object_set_new(column_notes_open(notes, field), "fixed", json_true());
        buffer_text(&report->summary, report->summary.size ? ", " : "");
        field_format_path(field, &report->summary);
        buffer_text(&report->summary, " stays a long, since a double holds fewer of its values");
    }
    column_notes_write(notes, explicit);
    struct metadata *after = metadata_copy(round->before);
    retype_write_settings(after, round->properties, explicit);
    struct outside_table table = {upkeep->site->client, upkeep->name, true};
    report->has_more = report->summary.size > 0;
    bool ok = !report->has_more || upkeep->is_dry_run ||
              outside_commit(&table, round->before, after, NULL, err);
    metadata_free(after);
    json_decref(notes);
    json_decref(explicit);
    return ok;
}

/* ---- Rounds ---- */

static bool run_round(struct retype *retype, struct error *err)
{
    return retype_begin_round(retype, err) && retype_convert(retype, err);
}

/* `*was_overtaken` says that another round may succeed. */
static bool commit_round(struct retype *retype, bool yields_to_hold, bool *was_overtaken,
                         struct error *err)
{
    json_t *rescues = NULL;
    TRY(call_table(retype->upkeep, "/rescues", NULL, &rescues, err));
    bool ok = retype_commit(retype, json_object_get(rescues, "committed"), yields_to_hold, err);
    *was_overtaken = !ok && err->code == ERROR_CONFLICT;
    json_decref(rescues);
    return ok;
}

/* A user's hold serves an alter as well as a lull would. Maintenance leaves that table alone. */
static bool run_last_round(struct retype *retype, int64_t lull_ms, bool *was_overtaken,
                           struct error *err)
{
    bool is_held;
    *was_overtaken = false;
    TRY(set_lull(retype->upkeep, lull_ms, &is_held, err));
    bool ok = (retype->is_asked || !is_held ||
               error_set(err, ERROR_CONFLICT, "table \"%s\" is held", retype->upkeep->topic)) &&
              run_round(retype, err) && commit_round(retype, false, was_overtaken, err);
    struct error ignored; /* A lull also ends by itself. */
    (void)set_lull(retype->upkeep, 0, &is_held, &ignored);
    return ok;
}

/* After the first round. The table may well be quiet, so that is committed as it is if it can be.
 */
static bool finish(struct retype *retype, int64_t round_ms, struct error *err)
{
    const struct upkeep *upkeep = retype->upkeep;
    bool was_overtaken = false;
    if (commit_round(retype, !retype->is_asked, &was_overtaken, err))
        return true;
    TRY(was_overtaken);
    for (int count = 0; count < FREE_ROUNDS_MAX && round_ms > SHORT_ROUND_MS; count++) {
        int64_t last_ms = round_ms;
        int64_t start_ms = now_ms(upkeep);
        TRY(run_round(retype, err));
        round_ms = now_ms(upkeep) - start_ms;
        if (2 * round_ms > last_ms)
            break;
    }
    int64_t lull_ms = MAX(LULL_MS_MIN, LULL_ROUNDS * round_ms);
    for (int count = 0; was_overtaken && count < ROUNDS_MAX; count++, lull_ms *= 2)
        if (run_last_round(retype, MIN(lull_ms, LULL_MS_MAX), &was_overtaken, err))
            return true;
    return false;
}

static void write_report(const struct retype *retype, struct upkeep_report *report)
{
    json_t *columns = json_array();
    struct buffer path = {0};
    for (size_t i = 0; i < retype->column_count; i++) {
        const struct retyped *counts = &retype->counts[i];
        const char *type = retype->columns[i].type;
        path.size = 0;
        field_format_path(schema_find_id(metadata_schema(retype->round->before), counts->old_id),
                          &path);
        buffer_printf(&report->summary, "%s%s to %s", i ? ", " : "", buffer_string(&path), type);
        json_array_append_new(columns,
                              json_pack("{s:s, s:s, s:I, s:I, s:I}", "column", buffer_string(&path),
                                        "type", type, "recovered", (json_int_t)counts->recovered,
                                        "displaced", (json_int_t)counts->displaced, "rescued",
                                        (json_int_t)counts->remaining));
    }
    size_t files = retype_changes_rows(retype) ? retype->round->data_count : 0;
    buffer_printf(&report->summary, " in %zu file%s", files, files == 1 ? "" : "s");
    report->details = json_pack("{s:o, s:I}", "columns", columns, "files", (json_int_t)files);
    buffer_free(&path);
}

static bool run_once(struct retype *retype, const json_t *rescues, struct upkeep_report *report,
                     struct error *err)
{
    for (size_t i = 0; i < retype->column_count; i++)
        retype->counts[i] = (struct retyped){.old_id = retype->columns[i].id};
    int64_t start_ms = now_ms(retype->upkeep);
    TRY(run_round(retype, err) && spare_columns(retype, rescues, report, err));
    if (report->has_more)
        return true;
    TRY(retype->upkeep->is_dry_run || finish(retype, now_ms(retype->upkeep) - start_ms, err));
    write_report(retype, report);
    return true;
}

/* ---- Columns ---- */

/* In a dry run the table lacks the columns that the alter's commit would have added or renamed. */
static bool take_arguments(struct retype *retype, struct error *err)
{
    const struct upkeep *upkeep = retype->upkeep;
    const char *path;
    json_t *type;
    json_object_foreach((json_t *)upkeep->arguments, path, type) {
        struct field *field;
        if (alter_find_column(metadata_schema(upkeep->metadata), path, &field, err))
            retype_add_column(retype, field, json_string_value(type));
        else if (!upkeep->is_dry_run)
            return false;
    }
    return true;
}

static bool may_run_unasked(const struct upkeep *upkeep)
{
    struct snapshot head;
    struct error ignored; /* describe gives the advice. */
    return json_object_size(upkeep->rescued) > 0 &&
           metadata_current_snapshot(upkeep->metadata, &head) &&
           snapshot_count(&head, "total-files-size") <= upkeep->settings->retype_bytes_max &&
           table_reader_check_lossless(upkeep->metadata, &ignored);
}

bool upkeep_retype(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    struct retype retype = {.upkeep = upkeep, .is_asked = upkeep->arguments != NULL};
    json_t *rescues = NULL;
    bool ok = retype.is_asked ? take_arguments(&retype, err)
                              : !may_run_unasked(upkeep) ||
                                    (call_table(upkeep, "/rescues", NULL, &rescues, err) &&
                                     retype_choose(&retype, rescues, err));
    bool goes_on = ok && retype.column_count > 0;
    for (int count = 0; goes_on && count <= RESTARTS_MAX; count++) {
        ok = run_once(&retype, rescues, report, err);
        goes_on = !ok && retype.must_restart;
        forget_work(&retype);
    }
    json_decref(rescues);
    free(retype.columns);
    free(retype.counts);
    arena_free(&retype.arena);
    return ok;
}
