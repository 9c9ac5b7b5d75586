#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"

static void print(json_t *answer, struct arena *arena)
{
    (void)arena;
    const json_t *steps = json_object_get(answer, "steps");
    bool is_dry_run = json_is_true(json_object_get(answer, "dry_run"));
    printf("%s: %s%s\n", answer_text(answer, "name"),
           is_dry_run ? "dry run, nothing changed" : "committed",
           json_array_size(steps) ? "" : "; already in shape");
    struct grid grid = {.layout = "ll", .indent = "  "};
    size_t index;
    json_t *step;
    json_array_foreach(steps, index, step)
        grid_row(&grid, answer_text(step, "task"), answer_text(step, "summary"));
    grid_print(&grid);
}

static enum exit_status run(const struct invocation *call)
{
    const char *suffix = option_given(call, "dry-run") ? "/compact?dry_run=true" : "/compact";
    return remote_run_long(call, &(struct remote_call){"POST", suffix, json_object(), print});
}

static const struct command_option options[] = {
    {"dry-run", NULL, "only show what would be done to the committed table", false},
    {0},
};

const struct command command_compact = {
    .name = "compact",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Commit and optimise a table now",
    .details =
        "Does all of the table's maintenance, outside the CPU budget, and returns when done.\n"
        "A node does the same by itself, a little at a time.",
    .example = "tarn compact web.clicks",
    .options = options,
    .run = run,
};
