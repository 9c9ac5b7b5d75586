#include "jobs/cdc/verify/verify.h"

#include <stdlib.h>
#include <unistd.h>

#include "cdc/captures.h"
#include "cdc/definition.h"
#include "client/client.h"
#include "formats/speller.h"
#include "jobs/cdc/verify/state.h"

enum { EXAMPLES_MAX = 10, POLL_US = 200000, STANDSTILL_MS = 120000 };

static const char *const verdict_names[VERIFY_VERDICT_COUNT] = {"missing", "extra", "different",
                                                                "shared", "changing"};

/* What is wrong with one table. */
struct outcome {
    const struct schema *schema;
    int64_t counts[VERIFY_VERDICT_COUNT];
    json_t *examples;
    struct buffer extra_keys; /* each with a varint size; cut off once they are too many */
};

static bool read_progress(struct cdc_run *run, struct error *err)
{
    json_t *progress = NULL;
    TRY(cdc_call(run, "GET", "progress", NULL, &progress, err));
    bool ok = cdc_progress_read(run, json_object_get(progress, "notes"), err);
    json_decref(progress);
    return ok;
}

/* ---- Before ---- */

static bool check_followed(const struct cdc_target *target, struct error *err)
{
    if (target && target->problem.code)
        return error_set(err, ERROR_CONFLICT, "it is paused: %s", target->problem.message);
    if (!target || !cdc_target_is_past(target, CDC_REFRESHING))
        return error_set(err, ERROR_CONFLICT, "it is being copied");
    return true;
}

static bool has_columns(const struct cdc_shard *shard, const struct cdc_table *table)
{
    bool has_shard_column = cdc_shard_column(shard->server->run, table) != NULL;
    TRY(shard->identity == table->identity &&
        shard->column_count == table->column_count + has_shard_column);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct cdc_binding *had = &shard->columns[i];
        const struct cdc_column *has = &table->columns[i];
        TRY(strcmp(had->name, has->name) == 0 && had->identity == has->identity &&
            type_equal(had->type, has->type) &&
            (has->type.id != TYPE_LIST || type_equal(had->element, has->element)));
    }
    return true;
}

/* Gives each shard its table, if the job has the same idea of that. */
static bool list_tables(struct cdc_server *server, struct error *err)
{
    TRY(cdc_server_open(server, err));
    if (!server->driver->list(server->source, &server->listed, err))
        return cdc_server_failed(server, err);
    for (size_t i = 0; i < server->listed.count; i++) {
        const struct cdc_table *table = server->listed.items[i];
        struct cdc_shard *shard = cdc_shard_find(server, table->schema, table->name);
        struct error ignored;
        if (shard && has_columns(shard, table) && cdc_columns_prepare(shard, table, &ignored))
            shard->listed = table;
    }
    return true;
}

static bool find_fields(struct verification *verification, struct error *err)
{
    const struct cdc_target *target = verification->target;
    for (size_t i = 0; i < target->shard_count; i++) {
        const struct cdc_shard *shard = target->shards[i];
        if (!shard->listed)
            return error_set(err, ERROR_CONFLICT, "the job has yet to follow a change of \"%s\"",
                             shard->name);
        for (size_t at = 0; at < shard->column_count; at++) {
            const struct field *field = &shard->columns[at].field;
            *ARRAY_PUSH(verification->ids, verification->id_count) = field->id;
            if (i == 0 && field->is_key && verification->key_count < KEY_COLUMNS_MAX)
                verification->key_ids[verification->key_count++] = field->id;
        }
    }
    return true;
}

/* ---- Waiting for the job ---- */

/* Gives each server's stored position, unless the target has been disturbed. */
static bool look_at_job(const struct verification *verification, struct cdc_position *positions,
                        struct error *err)
{
    const struct cdc_run *run = verification->run;
    struct cdc_run now = {.site = run->site, .name = run->name, .server_count = run->server_count};
    now.servers = mem_zalloc(run->server_count, sizeof *now.servers);
    for (size_t i = 0; i < run->server_count; i++)
        now.servers[i] = (struct cdc_server){.run = &now, .index = i};
    bool ok = read_progress(&now, err);
    const struct cdc_target *target = map_get(&now.targets, bytes_of(verification->target->topic));
    ok = ok && check_followed(target, err) &&
         ((target->id == verification->target->id &&
           target->shard_count == verification->target->shard_count) ||
          error_set(err, ERROR_CONFLICT, "it was loaded again meanwhile"));
    for (size_t i = 0; i < run->server_count; i++)
        positions[i] = now.servers[i].stored;
    cdc_state_free(&now);
    free(now.servers);
    return ok;
}

/* One that is blocked by a paused table still has a task. */
static bool check_job_goes_on(struct cdc_run *run, struct error *err)
{
    char *path = mem_printf("/jobs/%s", run->name);
    json_t *job = NULL;
    bool ok = cdc_call(run, "GET", path, NULL, &job, err);
    const char *state = ok && !json_text_at(job, "task") ? json_text_at(job, "state") : NULL;
    if (state && (strcmp(state, "blocked") == 0 || strcmp(state, "paused") == 0)) {
        error_format(err, ERROR_UNAVAILABLE, "the job is %s, so its tables are behind", state);
        ok = error_hint(err, "`tarn jobs show %s` tells how to go on.", run->name);
    }
    json_decref(job);
    free(path);
    return ok;
}

static bool await_server(struct verification *verification, struct cdc_server *server,
                         struct error *err)
{
    struct cdc_position mark, positions[CDC_SOURCES_MAX];
    if (!server->driver->mark(server->source, &mark, err))
        return cdc_server_failed(server, err);
    int64_t moved_ms = cdc_steady_ms();
    while (cdc_position_compare(server->stored, mark) < 0) {
        if (cdc_steady_ms() - moved_ms > STANDSTILL_MS) {
            error_set(err, ERROR_UNAVAILABLE, "the job is behind, and has not moved for %d seconds",
                      STANDSTILL_MS / 1000);
            return error_hint(err, "`tarn jobs show %s` tells why.", server->run->name);
        }
        usleep(POLL_US);
        TRY(check_job_goes_on(server->run, err));
        TRY(look_at_job(verification, positions, err) && verify_read_changes(verification, err));
        if (cdc_position_compare(positions[server->index], server->stored) != 0)
            moved_ms = cdc_steady_ms();
        server->stored = positions[server->index];
    }
    return true;
}

static bool await_job(struct verification *verification, struct error *err)
{
    struct cdc_run *run = verification->run;
    for (size_t i = 0; i < run->server_count; i++)
        TRY(await_server(verification, &run->servers[i], err));
    return verify_read_changes(verification, err);
}

/* ---- One table ---- */

static void take_verdict(void *context, enum verify_verdict verdict, struct bytes key)
{
    struct outcome *outcome = context;
    outcome->counts[verdict]++;
    if (verdict == VERIFY_EXTRA && outcome->extra_keys.size <= CAPTURE_REPAIR_BYTES_MAX) {
        buffer_varint(&outcome->extra_keys, key.size);
        buffer_append(&outcome->extra_keys, key.data, key.size);
    }
    if (verdict == VERIFY_CHANGING || json_array_size(outcome->examples) == EXAMPLES_MAX)
        return;
    struct buffer text = {0};
    struct speller *speller = speller_new(outcome->schema);
    speller_key(speller, key, &text);
    speller_free(speller);
    json_array_append_new(
        outcome->examples,
        json_pack("{s:s, s:s}", "verdict", verdict_names[verdict], "key", buffer_string(&text)));
    buffer_free(&text);
}

static bool compare(struct verification *verification, struct outcome *outcome, struct error *err)
{
    const struct cdc_target *target = verification->target;
    TRY(check_followed(target, err) && find_fields(verification, err));
    TRY(verify_read_changes(verification, err) && verify_read_table(verification, err));
    for (size_t i = 0; i < target->shard_count; i++)
        TRY(verify_read_shard(verification, target->shards[i], err));
    outcome->schema = target->schema;
    return verify_tally_agrees(verification->tally) ||
           (await_job(verification, err) &&
            verify_tally_compare(verification->tally, take_verdict, outcome, err));
}

static bool order_repair(const struct verification *verification, const struct outcome *outcome,
                         json_t *report, struct error *err)
{
    bool reloads = outcome->extra_keys.size > CAPTURE_REPAIR_BYTES_MAX;
    struct buffer path = {0};
    struct buffer keys = {0};
    buffer_text(&path, "tables/");
    client_escape(&path, verification->target->topic);
    buffer_text(&path, reloads ? "/reload" : "/repair");
    buffer_base64(&keys, buffer_bytes(&outcome->extra_keys));
    json_t *answer = NULL;
    bool ok =
        cdc_call(verification->run, "POST", buffer_string(&path),
                 reloads ? NULL : json_pack("{s:s}", "delete", buffer_string(&keys)), &answer, err);
    json_object_set(report, "result", json_object_get(answer, "result"));
    json_decref(answer);
    buffer_free(&keys);
    buffer_free(&path);
    return ok;
}

static void add_obstacle(json_t *answer, const char *topic, const struct error *trouble)
{
    json_array_append_new(json_object_get(answer, "obstacles"),
                          json_pack("{s:s, s:s, s:s}", "table", topic, "message", trouble->message,
                                    "hint", trouble->hint));
}

static bool conclude(const struct verification *verification, const struct outcome *outcome,
                     json_t *report, json_t *answer, struct error *err)
{
    const struct cdc_run *run = verification->run;
    const int64_t *counts = outcome->counts;
    json_set_integer(report, "source_rows", verification->source_rows);
    json_set_integer(report, "table_rows", verification->table_rows);
    for (size_t i = 0; i < VERIFY_VERDICT_COUNT; i++)
        json_set_integer(report, verdict_names[i], counts[i]);
    json_object_set(report, "examples", outcome->examples);
    bool is_wrong = counts[VERIFY_MISSING] || counts[VERIFY_EXTRA] || counts[VERIFY_DIFFERENT];
    json_object_set_new(report, "result",
                        json_string(is_wrong || counts[VERIFY_SHARED] ? "different" : "equal"));
    struct error trouble;
    if (counts[VERIFY_SHARED]) {
        error_format(&trouble, ERROR_EXISTS,
                     "rows of the source share a key, and the table has one");
        error_format_hint(&trouble, "Choose a --key that is unique, or add --shard-column.");
        add_obstacle(answer, verification->target->topic, &trouble);
    }
    if (is_wrong && json_is_true(json_object_get(run->order, "repair")))
        return order_repair(verification, outcome, report, err);
    if (is_wrong) {
        error_format(&trouble, ERROR_EXISTS, "it differs from its source");
        error_format_hint(&trouble, "`tarn cdc %s --verify --repair` mends it.", run->name);
        add_obstacle(answer, verification->target->topic, &trouble);
    }
    return true;
}

static bool verify_target(struct cdc_run *run, struct cdc_target *target, json_t *answer,
                          struct error *err)
{
    json_t *report = json_pack("{s:s, s:s}", "table", target->topic, "result", "unchecked");
    json_array_append_new(json_object_get(answer, "tables"), report);
    struct verification verification = {
        run, target, verify_tally_new(io_system(), run->site->scratch_folder), .next_offset = -1};
    struct outcome outcome = {.examples = json_array()};
    bool ok = true;
    if (compare(&verification, &outcome, err)) {
        ok = conclude(&verification, &outcome, report, answer, err);
    } else if (err->code == ERROR_CONFLICT || err->code == ERROR_FORBIDDEN) {
        error_format_context(err, "not checked");
        add_obstacle(answer, target->topic, err);
    } else {
        ok = error_wrap(err, "\"%s\"", target->topic);
    }
    json_decref(outcome.examples);
    buffer_free(&outcome.extra_keys);
    verify_tally_free(verification.tally);
    buffer_free(&verification.row);
    buffer_free(&verification.key);
    free(verification.ids);
    return ok;
}

/* ---- The whole ---- */

/* A target with no shard has outlived its source's table. */
static bool is_chosen(const struct cdc_run *run, const struct cdc_target *target)
{
    const json_t *globs = json_object_get(run->order, "only");
    bool is_named = json_array_size(globs) == 0;
    for (size_t i = 0; i < json_array_size(globs); i++)
        for (size_t at = 0; at < target->shard_count; at++)
            is_named |= cdc_matches(bytes_of(json_string_value(json_array_get(globs, i))),
                                    target->shards[at]->schema, target->shards[at]->name);
    return is_named && target->shard_count > 0;
}

bool cdc_verify(struct cdc_run *run, json_t *answer, struct error *err)
{
    json_object_update_new(
        answer, json_pack("{s:s, s:[], s:[]}", "name", run->name, "tables", "obstacles"));
    TRY(read_progress(run, err));
    for (size_t i = 0; i < run->server_count; i++)
        TRY(list_tables(&run->servers[i], err));
    for (size_t i = 0; i < run->targets.count; i++)
        TRY(!is_chosen(run, cdc_target_at(run, i)) ||
            verify_target(run, cdc_target_at(run, i), answer, err));
    if (json_array_size(json_object_get(answer, "tables")) > 0)
        return true;
    error_set(err, ERROR_NOT_FOUND, "the job has no such table yet");
    return error_hint(err, "`tarn jobs show %s` lists its tables.", run->name);
}
