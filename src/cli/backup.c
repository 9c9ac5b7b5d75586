#include <stdio.h>

#include "cli/commands.h"
#include "cli/recovery.h"
#include "cli/remote.h"

static void print(const json_t *report, struct grid *grid, struct arena *arena)
{
    puts("backed up");
    grid_row(grid, "to", answer_text(report, "folder"));
    grid_row(grid, "as of", display_time(arena, answer_integer(report, "made_ms")));
    grid_row(grid, "holds",
             arena_printf(arena, "%s in %s",
                          display_amount(arena, answer_integer(report, "tables"), "table"),
                          recovery_amount(report, "files", "bytes", arena)));
    grid_row(grid, "copied", recovery_amount(report, "copied_files", "copied_bytes", arena));
    if (answer_integer(report, "deleted_files") > 0)
        grid_row(grid, "deleted",
                 display_amount(arena, answer_integer(report, "deleted_files"), "old file"));
    recovery_rows(grid, report, "outside_tables", "left out");
}

static enum exit_status run(const struct invocation *call)
{
    struct error err = {0};
    json_t *report = recovery_report_new();
    if (strstr(call->operands[0], "://")) {
        json_decref(report);
        error_format(&err, ERROR_INVALID, "a backup goes to a folder, not to a URL");
        error_format_hint(&err, "Copy the finished folder to a bucket with any tool.");
        return command_misuse(call, &err);
    }
    bool ok = recovery_back_up(call->server, call->operands[0], recovery_progress(), report, &err);
    return recovery_finish(call, report, ok ? NULL : &err, print);
}

const struct command command_backup = {
    .name = "backup",
    .operands = "DIR",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Copy a running node to a folder on this machine",
    .details = "The copy has all that was acknowledged before it began. A later run into the same\n"
               "folder copies only what is new, and replaces the backup once it is whole.",
    .example = "tarn backup /mnt/backups/tarn",
    .run = run,
};
