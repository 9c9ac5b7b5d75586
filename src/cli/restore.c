#include <stdio.h>

#include "cli/commands.h"
#include "cli/recovery.h"
#include "cli/remote.h"
#include "cli/serve.h"

static void show_progress(const struct ferry_counts *counts)
{
    recovery_show_progress(counts->copied + counts->rewritten, counts->bytes);
}

static void print(const json_t *report, struct grid *grid, struct arena *arena)
{
    bool is_dry_run = json_is_true(json_object_get(report, "dry_run"));
    puts(is_dry_run ? "a dry run: the backup is whole, and nothing was written" : "restored");
    if (!is_dry_run) {
        grid_row(grid, "data", answer_text(report, "data"));
        grid_row(grid, "storage", answer_text(report, "storage"));
    }
    grid_row(grid, "as of", display_time(arena, answer_integer(report, "made_ms")));
    grid_row(grid, "holds",
             arena_printf(arena, "%s in %s",
                          display_amount(arena, answer_integer(report, "tables"), "table"),
                          recovery_amount(report, "files", "bytes", arena)));
    recovery_rows(grid, report, "paused_jobs", "paused");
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
    struct restore_order order = {.backup = call->operands[0],
                                  .config = &config,
                                  .progress = recovery_progress() ? show_progress : NULL,
                                  .takes_over = option_given(call, "take-over"),
                                  .is_dry_run = option_given(call, "dry-run")};
    json_t *report = recovery_report_new();
    json_object_set_new(report, "dry_run", json_boolean(order.is_dry_run));
    bool ok = recovery_restore(&order, report, &err);
    config_free(&config);
    return recovery_finish(call, report, ok ? NULL : &err, print);
}

static const struct command_option options[] = {
    {"data", "DIR", "the new data folder, which must be empty (./tarn-data)", false},
    {"storage", "URL", "an unused s3://BUCKET/PREFIX or folder for the tables", false},
    {"config", "FILE", "the new node's config file", false},
    {"set", "NAME=VALUE", "a node setting, such as s3.endpoint", true},
    {"take-over", NULL, "the original is gone: let jobs that reach other systems run", false},
    {"dry-run", NULL, "only check the backup and the data folder", false},
    {0},
};

const struct command command_restore = {
    .name = "restore",
    .operands = "DIR",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Make a data folder from a backup",
    .details = "The new node needs neither the backup nor the original, and changes neither.\n"
               "If a restore is cut short, run it again.",
    .example = "tarn restore /mnt/backups/tarn --data /srv/tarn",
    .options = options,
    .run = run,
};
