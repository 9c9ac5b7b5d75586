#include "cli/undrop.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"

static void print_list(json_t *answer, struct arena *arena)
{
    const json_t *dropped = json_object_get(answer, "dropped");
    if (json_array_size(dropped) == 0) {
        puts("No dropped table can be brought back.");
        return;
    }
    struct grid grid = {.layout = "lrll"};
    grid_row(&grid, "NAME", "ID", "DROPPED", "KEPT UNTIL");
    for (size_t i = 0; i < json_array_size(dropped); i++) {
        const json_t *table = json_array_get(dropped, i);
        grid_row(&grid, answer_text(table, "name"),
                 arena_printf(arena, "%" PRId64, answer_integer(table, "id")),
                 display_time(arena, answer_integer(table, "dropped_ms")),
                 display_time(arena, answer_integer(table, "expires_ms")));
    }
    grid_print(&grid);
}

enum exit_status dropped_list_run(const struct invocation *call)
{
    return remote_run_at(call, "/api/v1/dropped",
                         &(struct remote_call){"GET", NULL, NULL, print_list});
}

static enum exit_status run_on_dropped(const struct invocation *call,
                                       const struct remote_call *remote)
{
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/dropped/");
    client_escape(&path, call->operands[0]);
    buffer_text(&path, remote->suffix);
    enum exit_status status = remote_run_at(call, buffer_string(&path), remote);
    buffer_free(&path);
    return status;
}

static void print_purged(json_t *answer, struct arena *arena)
{
    const char *verb = json_is_true(json_object_get(answer, "purged")) ? "purged" : "would purge";
    size_t index;
    json_t *table;
    json_array_foreach(json_object_get(answer, "dropped"), index, table)
        printf("%s: %s the table that was dropped at %s%s\n", answer_text(table, "name"), verb,
               display_time(arena, answer_integer(table, "dropped_ms")),
               json_is_true(json_object_get(table, "keeps_files"))
                   ? "; its files stay, as the catalog's client asked"
                   : "");
}

enum exit_status dropped_purge_run(const struct invocation *call, bool is_dry_run)
{
    const char *query = is_dry_run ? "?dry_run=true" : "";
    return run_on_dropped(call, &(struct remote_call){"DELETE", query, NULL, print_purged});
}

static void print(json_t *answer, struct arena *arena)
{
    (void)arena;
    const char *name = answer_text(answer, "name");
    bool is_renamed = strcmp(name, answer_text(answer, "was")) != 0;
    printf("%s: brought back%s%s\n", answer_text(answer, "was"), is_renamed ? " as " : "",
           is_renamed ? name : "");
}

static enum exit_status run(const struct invocation *call)
{
    int64_t id = 0;
    struct error err;
    if (!option_integer(call, "id", 1, INT64_MAX, &id, &err))
        return command_misuse(call, &err);
    json_t *body = json_pack("{s:s*, s:I}", "as", option_value(call, "as"), "id", (json_int_t)id);
    if (!body) {
        error_format(&err, ERROR_INVALID, "--as is not UTF-8");
        return command_misuse(call, &err);
    }
    return run_on_dropped(call, &(struct remote_call){"POST", "/undrop", body, print});
}

static const struct command_option options[] = {
    {"as", "NAME", "the name to give it, if not its own", false},
    {"id", "N", "which of several with that name; by default the last dropped", false},
    {0},
};

const struct command command_undrop = {
    .name = "undrop",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Bring back a dropped topic and its table",
    .details = "It comes back with its records, history, settings, companions and consumers'\n"
               "offsets. `tarn tables --dropped` lists those that can.",
    .example = "tarn undrop web.clicks --as web.old_clicks",
    .options = options,
    .run = run,
};
