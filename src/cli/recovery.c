#include "cli/recovery.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/remote.h"

#define CLEAR_LINE "\r\033[K"

json_t *recovery_report_new(void)
{
    return json_pack("{s:[]}", "notes");
}

void recovery_show_progress(int64_t files, int64_t bytes)
{
    struct arena arena = {0};
    fprintf(stderr, CLEAR_LINE "%s, %s", display_amount(&arena, files, "file"),
            display_size(&arena, bytes));
    arena_free(&arena);
}

static void show_counts(const struct audit_counts *counts)
{
    recovery_show_progress(counts->files, counts->bytes);
}

audit_progress *recovery_progress(void)
{
    return isatty(STDERR_FILENO) ? show_counts : NULL;
}

const char *recovery_amount(const json_t *report, const char *files, const char *bytes,
                            struct arena *arena)
{
    return arena_printf(arena, "%s, %s",
                        display_amount(arena, answer_integer(report, files), "file"),
                        display_size(arena, answer_integer(report, bytes)));
}

void recovery_rows(struct grid *grid, const json_t *report, const char *member, const char *label)
{
    const json_t *items = json_object_get(report, member);
    for (size_t i = 0; i < json_array_size(items); i++)
        grid_row(grid, label, json_string_value(json_array_get(items, i)));
}

enum exit_status
recovery_finish(const struct invocation *call, json_t *report, const struct error *err,
                void (*print)(const json_t *report, struct grid *grid, struct arena *arena))
{
    struct arena arena = {0};
    struct grid grid = {.layout = "ll", .indent = "  "};
    enum exit_status status =
        json_array_size(json_object_get(report, "findings")) > 0 ? EXIT_FAILED : EXIT_OK;
    if (recovery_progress())
        fputs(CLEAR_LINE, stderr);
    if (err) {
        status = command_fail(call, err);
    } else if (call->json) {
        command_print_json(report);
    } else {
        print(report, &grid, &arena);
        recovery_rows(&grid, report, "notes", "note");
        grid_print(&grid);
    }
    arena_free(&arena);
    json_decref(report);
    return status;
}
