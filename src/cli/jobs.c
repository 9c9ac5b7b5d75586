#include <stdio.h>
#include <stdlib.h>

#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/erase.h"
#include "client/client.h"

enum action { ACTION_SHOW, ACTION_PAUSE, ACTION_RESUME, ACTION_RERUN, ACTION_DROP };

static const char *const action_names[] = {"show", "pause", "resume", "rerun", "drop", NULL};

static const char *format_state(const json_t *job, struct arena *arena)
{
    const char *task = answer_text(job, "task");
    if (strcmp(task, "follow") == 0) /* Such a job does nothing else. */
        task = "";
    bool needs_rerun =
        json_is_true(json_object_get(json_object_get(job, "details"), "needs_rerun"));
    return arena_printf(arena, "%s%s%s%s", answer_text(job, "state"), *task ? ": " : "", task,
                        needs_rerun ? ", needs a rerun" : "");
}

static const char *format_lag(const json_t *job, struct arena *arena)
{
    int64_t lag_ms = answer_integer(job, "lag_ms");
    return lag_ms ? display_duration(arena, lag_ms) : "none";
}

/* Of "last_work" or "last_error". */
static const char *format_event(const json_t *event, const char *member, struct arena *arena)
{
    if (!json_is_object(event))
        return "";
    const char *text = answer_text(event, member);
    return arena_printf(arena, "%s%s%s", answer_text(event, "task"), *text ? ": " : "", text);
}

/* NULL for a job that follows a table and has got over it. */
static const json_t *find_error(const json_t *job)
{
    const char *state = answer_text(job, "state");
    bool is_mended = json_object_get(json_object_get(job, "details"), "plan") &&
                     (strcmp(state, "running") == 0 || strcmp(state, "done") == 0);
    return is_mended ? NULL : json_object_get(job, "last_error");
}

static void print_all(json_t *answer, struct arena *arena)
{
    const json_t *jobs = json_object_get(answer, "jobs");
    if (json_array_size(jobs) == 0) {
        puts("No jobs yet. Each table gets one for its maintenance.");
        return;
    }
    struct grid grid = {.layout = "lllrll"};
    grid_row(&grid, "NAME", "KIND", "STATE", "LAG", "LAST WORK", "LAST ERROR");
    size_t index;
    json_t *job;
    json_array_foreach(jobs, index, job)
        grid_row(&grid, answer_text(job, "name"), answer_text(job, "kind"),
                 format_state(job, arena), format_lag(job, arena),
                 format_event(json_object_get(job, "last_work"), "summary", arena),
                 format_event(find_error(job), "message", arena));
    grid_print(&grid);
}

/* Those of a database that are not simply being followed. */
static void add_tables(const json_t *tables, struct grid *grid, struct arena *arena)
{
    size_t index;
    json_t *table;
    json_array_foreach(tables, index, table) {
        const char *state = answer_text(table, "state");
        const char *detail = answer_text(table, "message");
        if (strcmp(state, "following") == 0 && !*detail)
            continue;
        if (!*detail && json_object_get(table, "copied_rows"))
            detail = arena_printf(
                arena, "%s of about %s", display_count(arena, answer_integer(table, "copied_rows")),
                display_amount(arena, answer_integer(table, "row_estimate"), "row"));
        grid_row(grid, answer_text(table, "source"),
                 arena_printf(arena, "%s%s%s", state, *detail ? ": " : "", detail));
        if (*answer_text(table, "hint"))
            grid_row(grid, "", answer_text(table, "hint"));
    }
}

static void add_unrouted(const json_t *details, struct grid *grid, struct arena *arena)
{
    const char *counts = "", *reason;
    const json_t *count;
    json_object_foreach(json_object_get(details, "unrouted"), reason, count)
        if (json_integer_value(count) > 0)
            counts = arena_printf(arena, "%s%s%s %s", counts, *counts ? ", " : "",
                                  display_count(arena, json_integer_value(count)), reason);
    if (*counts)
        grid_row(grid, "Unrouted rows", counts);
    if (*answer_text(details, "last_refusal"))
        grid_row(grid, "Last refusal", answer_text(details, "last_refusal"));
}

static void add_failure(const char *label, const json_t *failure, struct grid *grid,
                        struct arena *arena)
{
    const char *partition = answer_text(failure, "partition");
    grid_row(grid, label,
             arena_printf(arena, "%s%s%s, at %s",
                          display_amount(arena, answer_integer(failure, "rows"), "row"),
                          *partition ? " in partition " : "", partition,
                          display_time(arena, answer_integer(failure, "at_ms"))));
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(failure, "sample"), index, row) {
        char *text = json_dumps(row, JSON_ENCODE_ANY);
        grid_row(grid, "", text);
        free(text);
    }
}

static void add_check(const json_t *check, struct grid *grid, struct arena *arena)
{
    if (!check)
        return;
    grid_row(grid, "Checked",
             arena_printf(arena, "%s, of which %s failed",
                          display_amount(arena, answer_integer(check, "runs"), "time"),
                          display_count(arena, answer_integer(check, "failures"))));
    const json_t *holding = json_object_get(check, "holding");
    for (size_t i = 0; i < json_array_size(holding); i++)
        add_failure("Holds back", json_array_get(holding, i), grid, arena);
    if (json_array_size(holding) == 0 && json_is_object(json_object_get(check, "last_failure")))
        add_failure("Last failure", json_object_get(check, "last_failure"), grid, arena);
    int64_t waiting = answer_integer(check, "messages_waiting");
    int64_t lost = answer_integer(check, "messages_lost");
    if (waiting > 0 || lost > 0)
        grid_row(grid, "Webhook",
                 arena_printf(arena, "%s waiting, %s given up",
                              display_amount(arena, waiting, "message"),
                              display_count(arena, lost)));
}

/* Of a job that follows a table. */
static void add_flow(const json_t *job, struct grid *grid, struct arena *arena)
{
    const json_t *details = json_object_get(job, "details");
    const json_t *plan = json_object_get(details, "plan");
    if (!plan)
        return;
    if (answer_integer(details, "lag_records") > 0)
        grid_row(grid, "", display_amount(arena, answer_integer(details, "lag_records"), "offset"));
    grid_row(grid, "Kind", answer_text(job, "kind"));
    if (*answer_text(plan, "mode"))
        grid_row(grid, "Works", answer_text(plan, "mode"));
    grid_row(grid, "Inputs", answer_names(details, "inputs", arena));
    if (json_array_size(json_object_get(details, "outputs")) > 0)
        grid_row(grid, "Outputs", answer_names(details, "outputs", arena));
    add_unrouted(details, grid, arena);
    add_check(json_object_get(details, "check"), grid, arena);
    if (*answer_text(details, "rerun_job"))
        grid_row(grid, "Needs a rerun",
                 arena_printf(
                     arena, "rows or columns of %s were changed in place: tarn jobs rerun %s",
                     answer_text(details, "restated_table"), answer_text(details, "rerun_job")));
}

static void print_one(json_t *job, struct arena *arena)
{
    const json_t *work = json_object_get(job, "last_work");
    const json_t *error = find_error(job);
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "Job", answer_text(job, "name"));
    grid_row(&grid, "State", format_state(job, arena));
    grid_row(&grid, "Lag", format_lag(job, arena));
    add_flow(job, &grid, arena);
    erasure_add_rows(json_object_get(job, "details"), &grid, arena);
    const json_t *stopped = json_object_get(json_object_get(job, "details"), "stopped");
    for (size_t i = 1; i < json_array_size(stopped); i++) /* The first is the last error. */
        grid_row(&grid, "Also stopped", answer_text(json_array_get(stopped, i), "message"));
    if (json_is_object(work)) {
        grid_row(&grid, "Last work", format_event(work, "summary", arena));
        grid_row(&grid, "",
                 arena_printf(arena, "at %s, in %s",
                              display_time(arena, answer_integer(work, "at_ms")),
                              display_duration(arena, answer_integer(work, "took_ms"))));
    }
    if (json_is_object(error)) {
        grid_row(&grid, "Last error", format_event(error, "message", arena));
        grid_row(&grid, "",
                 arena_printf(arena, "at %s", display_time(arena, answer_integer(error, "at_ms"))));
        if (*answer_text(error, "hint"))
            grid_row(&grid, "", answer_text(error, "hint"));
    }
    add_tables(json_object_get(json_object_get(job, "details"), "tables"), &grid, arena);
    grid_print(&grid);
}

static const char *format_point(const json_t *layer, struct arena *arena)
{
    const json_t *snapshot = json_object_get(layer, "snapshot");
    if (!json_is_object(snapshot))
        return "the beginning";
    return arena_printf(arena, "snapshot %s of %s", answer_text(snapshot, "id"),
                        display_time(arena, answer_integer(snapshot, "at_ms")));
}

static void print_rerun(json_t *answer, struct arena *arena)
{
    const json_t *layers = json_object_get(answer, "layers");
    if (!layers) {
        print_one(answer, arena);
        return;
    }
    bool is_dry_run = json_is_true(json_object_get(answer, "dry_run"));
    struct grid grid = {.layout = "lll"};
    grid_row(&grid, "JOB", "TABLES", is_dry_run ? "WOULD GO BACK TO" : "WENT BACK TO");
    size_t index;
    json_t *layer;
    json_array_foreach(layers, index, layer)
        grid_row(&grid, answer_text(layer, "job"), answer_names(layer, "tables", arena),
                 format_point(layer, arena));
    grid_print(&grid);
    json_array_foreach(layers, index, layer)
        if (*answer_text(layer, "loss"))
            printf("Not all rows of %s come back: %s.\n", answer_text(layer, "job"),
                   answer_text(layer, "loss"));
    puts(is_dry_run ? "Nothing was changed."
                    : "The jobs now compute their rows again, in this order.");
}

static bool read_rerun(const struct invocation *call, json_t *body, struct error *err)
{
    const char *since = option_value(call, "since");
    if (option_given(call, "dry-run"))
        json_object_set_new(body, "dry_run", json_true());
    return !since || strcmp(since, "earliest") == 0 || definition_put(body, "since", since, err);
}

static void print_dropped(json_t *answer, struct arena *arena)
{
    (void)answer;
    (void)arena;
    puts("The job is gone.");
}

static enum exit_status run(const struct invocation *call)
{
    struct error err;
    if (call->option_count > 0 &&
        (call->operand_count == 0 || strcmp(call->operands[0], "rerun") != 0)) {
        error_format(&err, ERROR_INVALID, "--%s goes with rerun", call->options[0].option->name);
        return command_misuse(call, &err);
    }
    if (call->operand_count == 0)
        return remote_run_at(call, "/api/v1/jobs",
                             &(struct remote_call){"GET", .print = print_all});
    int action = 0;
    if (!units_parse_choice(call->operands[0], action_names, &action, &err))
        return command_misuse(call, &err);
    if (call->operand_count < 2 || !*call->operands[1]) {
        error_format(&err, ERROR_INVALID, "\"%s\" needs the name of a job", action_names[action]);
        error_format_hint(&err, "`tarn jobs` lists them.");
        return command_misuse(call, &err);
    }
    json_t *body = action == ACTION_SHOW || action == ACTION_DROP ? NULL : json_object();
    if (!read_rerun(call, body, &err)) {
        json_decref(body);
        return command_misuse(call, &err);
    }
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, call->operands[1]);
    struct remote_call remote = {"GET", .print = print_one};
    if (action == ACTION_DROP) {
        remote = (struct remote_call){"DELETE", .print = print_dropped};
    } else if (action != ACTION_SHOW) {
        remote = (struct remote_call){"POST", NULL, body,
                                      action == ACTION_RERUN ? print_rerun : print_one};
        buffer_printf(&path, "/%s", action_names[action]);
    }
    enum exit_status status = remote_run_at(call, buffer_string(&path), &remote);
    buffer_free(&path);
    return status;
}

const struct command command_jobs = {
    .name = "jobs",
    .operands = "[show|pause|resume|rerun|drop NAME]",
    .operands_max = 2,
    .summary = "List the background work, or steer one job",
    .details =
        "A table's maintenance is the job maintenance:TOPIC, or TOPIC for short.\n"
        "Its publishing is publish:TOPIC.\n"
        "A pause outlasts a restart. A rerun looks at all of the work again, without waiting.\n"
        "For a pipeline, a route or a view it rolls the job's tables back and computes them\n"
        "again, and so the layers after them.",
    .example = "tarn jobs\ntarn jobs pause web.clicks\n"
               "tarn jobs rerun detail --since 2026-12-24 --dry-run",
    .options =
        (const struct command_option[]){
            {"since", "POINT", "with rerun: a snapshot, tag or time; by default the beginning",
             false},
            {"dry-run", NULL, "with rerun: only show how far each job would go back", false},
            {0},
        },
    .run = run,
};
