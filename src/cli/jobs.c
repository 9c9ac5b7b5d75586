#include <stdio.h>

#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"

enum action { ACTION_SHOW, ACTION_PAUSE, ACTION_RESUME, ACTION_RERUN, ACTION_DROP };

static const char *const action_names[] = {"show", "pause", "resume", "rerun", "drop", NULL};

static const char *format_state(const json_t *job, struct arena *arena)
{
    const char *task = answer_text(job, "task");
    return arena_printf(arena, "%s%s%s", answer_text(job, "state"), *task ? ": " : "", task);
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
    return arena_printf(arena, "%s: %s", answer_text(event, "task"), answer_text(event, member));
}

static void print_all(json_t *answer, struct arena *arena)
{
    const json_t *jobs = json_object_get(answer, "jobs");
    if (json_array_size(jobs) == 0) {
        puts("No jobs yet. Each table gets one for its maintenance.");
        return;
    }
    struct grid grid = {.layout = "llrll"};
    grid_row(&grid, "NAME", "STATE", "LAG", "LAST WORK", "LAST ERROR");
    size_t index;
    json_t *job;
    json_array_foreach(jobs, index, job)
        grid_row(&grid, answer_text(job, "name"), format_state(job, arena), format_lag(job, arena),
                 format_event(json_object_get(job, "last_work"), "summary", arena),
                 format_event(json_object_get(job, "last_error"), "message", arena));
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

static void print_one(json_t *job, struct arena *arena)
{
    const json_t *work = json_object_get(job, "last_work");
    const json_t *error = json_object_get(job, "last_error");
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "Job", answer_text(job, "name"));
    grid_row(&grid, "State", format_state(job, arena));
    grid_row(&grid, "Lag", format_lag(job, arena));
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

static void print_dropped(json_t *answer, struct arena *arena)
{
    (void)answer;
    (void)arena;
    puts("The job is gone.");
}

static enum exit_status run(const struct invocation *call)
{
    if (call->operand_count == 0)
        return remote_run_at(call, "/api/v1/jobs",
                             &(struct remote_call){"GET", .print = print_all});
    int action = 0;
    struct error err;
    if (!units_parse_choice(call->operands[0], action_names, &action, &err))
        return command_misuse(call, &err);
    if (call->operand_count < 2 || !*call->operands[1]) {
        error_format(&err, ERROR_INVALID, "\"%s\" needs the name of a job", action_names[action]);
        error_format_hint(&err, "`tarn jobs` lists them.");
        return command_misuse(call, &err);
    }
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, call->operands[1]);
    struct remote_call remote = {"GET", .print = print_one};
    if (action == ACTION_DROP) {
        remote = (struct remote_call){"DELETE", .print = print_dropped};
    } else if (action != ACTION_SHOW) {
        remote = (struct remote_call){"POST", NULL, json_object(), print_one};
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
        "A pause outlasts a restart. A rerun looks at all of the work again, without waiting.",
    .example = "tarn jobs\ntarn jobs pause web.clicks",
    .run = run,
};
