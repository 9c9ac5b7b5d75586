#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"

static void print(json_t *answer, struct arena *arena)
{
    bool is_dry_run = json_is_true(json_object_get(answer, "dry_run"));
    printf("%s: of %s, %s %s, and %s %s again\n", answer_text(answer, "name"),
           display_amount(arena, answer_integer(answer, "letters"), "dead letter"),
           display_count(arena, answer_integer(answer, "rows")),
           is_dry_run ? "would become rows" : "became rows",
           display_count(arena, answer_integer(answer, "failed")),
           is_dry_run ? "would fail" : "failed");
    struct grid grid = {.layout = "rl", .indent = "  "};
    const char *reason;
    json_t *count;
    json_object_foreach(json_object_get(answer, "failed_by_reason"), reason, count)
        grid_row(&grid, display_count(arena, json_integer_value(count)), reason);
    if (answer_integer(answer, "superseded") > 0)
        grid_row(&grid, display_count(arena, answer_integer(answer, "superseded")),
                 "left out, since the key has changed since");
    grid_print(&grid);
}

static enum exit_status run(const struct invocation *call)
{
    json_t *body = json_pack("{s:s*, s:b}", "reason", option_value(call, "reason"), "dry_run",
                             option_given(call, "dry-run"));
    struct error err;
    if (body)
        return remote_run(call, &(struct remote_call){"POST", "/redrive", body, print});
    error_format(&err, ERROR_INVALID, "--reason is not UTF-8");
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"reason", "WORD", "only the letters with this reason, as `tarn describe` lists them", false},
    {"dry-run", NULL, "only count what would become of them", false},
    {0},
};

const struct command command_redrive = {
    .name = "redrive",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Send a table's dead letters to it again, after a fix",
    .details = "Each letter that the table can now take is sent once, however often this runs.\n"
               "Consumers get it as a new record, with the header tarn.redriven.",
    .example = "tarn redrive shop.orders --reason unknown_schema",
    .options = options,
    .run = run,
};
