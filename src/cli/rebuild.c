#include <stdio.h>

#include "cli/commands.h"
#include "cli/recovery.h"
#include "cli/remote.h"
#include "cli/serve.h"

static void print(const json_t *report, struct grid *grid, struct arena *arena)
{
    const json_t *tables = json_object_get(report, "tables");
    const json_t *dropped = json_object_get(report, "dropped");
    const json_t *left_out = json_object_get(report, "left_out");
    puts(json_is_true(json_object_get(report, "dry_run")) ? "a dry run: nothing was changed"
                                                          : "rebuilt");
    grid_row(grid, "metastore", answer_text(report, "metastore"));
    grid_row(grid, "journal", answer_text(report, "journal"));
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const json_t *table = json_array_get(tables, i);
        grid_row(
            grid, "table",
            arena_printf(arena, "%s, %s", answer_text(table, "name"),
                         display_amount(arena, answer_integer(table, "partitions"), "partition")));
    }
    for (size_t i = 0; i < json_array_size(dropped); i++)
        grid_row(grid, "dropped", answer_text(json_array_get(dropped, i), "name"));
    recovery_rows(grid, report, "views", "view");
    recovery_rows(grid, report, "nameless", "stream");
    recovery_rows(grid, report, "paused_jobs", "paused");
    for (size_t i = 0; i < json_array_size(left_out); i++)
        grid_row(grid, "left out",
                 arena_printf(arena, "%s: %s", answer_text(json_array_get(left_out, i), "folder"),
                              answer_text(json_array_get(left_out, i), "reason")));
}

static enum exit_status run(const struct invocation *call)
{
    struct node_config config;
    struct error err = {0};
    config_init(&config);
    if (!serve_configure(call, &config, &err)) {
        config_free(&config);
        return command_misuse(call, &err);
    }
    bool is_dry_run = option_given(call, "dry-run");
    json_t *report = recovery_report_new();
    json_object_set_new(report, "dry_run", json_boolean(is_dry_run));
    bool ok = recovery_rebuild(&config, is_dry_run, report, &err);
    config_free(&config);
    return recovery_finish(call, report, ok ? NULL : &err, print);
}

static const struct command_option options[] = {
    {"data", "DIR", "the node's data folder, or a new one (./tarn-data)", false},
    {"storage", "URL", "where its tables are, if not in that folder", false},
    {"config", "FILE", "the node's config file", false},
    {"set", "NAME=VALUE", "a node setting, such as storage.roots", true},
    {"dry-run", NULL, "only show what would come back", false},
    {0},
};

const struct command command_rebuild = {
    .name = "rebuild",
    .summary = "Replace a lost metastore or journal, from the tables' files",
    .details = "For a node that has no backup. Tables and views come back with their history.\n"
               "Users, jobs and the registry's schemas are only in the metastore.",
    .example = "tarn rebuild --data /srv/tarn --storage s3://lake/tarn",
    .options = options,
    .run = run,
};
