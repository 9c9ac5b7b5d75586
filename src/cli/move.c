#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/serve.h"
#include "node/move.h"

#define CLEAR_LINE "\r\033[K"

static void show_progress(const struct ferry_counts *counts)
{
    struct arena arena = {0};
    fprintf(stderr, CLEAR_LINE "%s, %s",
            display_amount(&arena, counts->copied + counts->rewritten + counts->present, "file"),
            display_size(&arena, counts->bytes));
    arena_free(&arena);
}

static void print_files(const json_t *report, struct grid *grid, struct arena *arena)
{
    static const struct {
        const char *member, *label, *noun, *rest;
    } rows[] = {
        {"tables", "take", "table", ""},
        {"views", "take", "view", ""},
        {"copied_files", "copy", "file", ""},
        {"rewritten_files", "rewrite", "file", ", with new paths"},
        {"present_files", "skip", "file", ", there already"},
        {"deleted_files", "delete", "old file", ""},
    };
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++) {
        int64_t count = answer_integer(report, rows[i].member);
        if (count > 0)
            grid_row(grid, rows[i].label,
                     arena_printf(arena, "%s%s", display_amount(arena, count, rows[i].noun),
                                  rows[i].rest));
    }
    if (answer_integer(report, "bytes") > 0)
        grid_row(grid, "write", display_size(arena, answer_integer(report, "bytes")));
}

static void print(const json_t *report)
{
    struct arena arena = {0};
    struct grid grid = {.layout = "ll", .indent = "  "};
    const char *result = answer_text(report, "result");
    puts(strcmp(result, "valid") == 0   ? "a dry run: nothing was changed"
         : strcmp(result, "moved") == 0 ? "moved"
                                        : "the tables are there already");
    if (strcmp(answer_text(report, "from"), answer_text(report, "to")) != 0)
        grid_row(&grid, "from", answer_text(report, "from"));
    grid_row(&grid, "to", answer_text(report, "to"));
    print_files(report, &grid, &arena);
    const json_t *notes = json_object_get(report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        grid_row(&grid, "note", json_string_value(json_array_get(notes, i)));
    grid_print(&grid);
    arena_free(&arena);
}

/* Checks it as --storage would be. */
static bool read_destination(const char *text, struct node_config *config, struct error *err)
{
    TRY(config_set(config, "storage", text, err));
    return config->storage || error_set(err, ERROR_INVALID, "the destination is empty");
}

static enum exit_status run(const struct invocation *call)
{
    struct node_config config;
    struct node_config moved;
    struct error err = {0};
    config_init(&config);
    config_init(&moved);
    struct move_order order = {.config = &config,
                               .is_dry_run = option_given(call, "dry-run"),
                               .deletes_old = option_given(call, "delete-old"),
                               .progress = isatty(STDERR_FILENO) ? show_progress : NULL};
    json_t *report = json_object();
    enum exit_status status = EXIT_OK;
    if (!serve_configure(call, &config, &err) ||
        !read_destination(call->operands[0], &moved, &err)) {
        status = command_misuse(call, &err);
    } else {
        order.destination = moved.storage;
        bool ok = move_run(&order, report, &err);
        if (order.progress)
            fputs(CLEAR_LINE, stderr);
        if (ok)
            (call->json ? command_print_json : print)(report);
        else
            status = command_fail(call, &err);
    }
    json_decref(report);
    config_free(&config);
    config_free(&moved);
    return status;
}

static const struct command_option options[] = {
    {"data", "DIR", "the node's data folder (./tarn-data)", false},
    {"config", "FILE", "the node's config file", false},
    {"set", "NAME=VALUE", "a node setting, such as storage.roots", true},
    {"delete-old", NULL, "then delete the tables' files from their former places", false},
    {"dry-run", NULL, "only check the tables, and show what would be done", false},
    {0},
};

const struct command command_move = {
    .name = "move",
    .operands = "DESTINATION",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Take a stopped node's tables to S3 or another folder",
    .details = "DESTINATION is s3://BUCKET/PREFIX, a folder, or the data folder itself.\n"
               "History comes along. If a move is cut short, run it again.",
    .example = "tarn move s3://lake/tarn --data /srv/tarn",
    .options = options,
    .run = run,
};
