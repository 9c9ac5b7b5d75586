#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/undrop.h"
#include "cli/view.h"

/* Whatever `tarn describe` should be asked about. */
static const char *notes(const json_t *table, struct arena *arena)
{
    static const char *const troubles[] = {"error", "warning"};
    for (size_t i = 0; i < ARRAY_COUNT(troubles); i++) {
        const json_t *trouble = json_object_get(table, troubles[i]);
        if (json_is_object(trouble))
            return arena_printf(arena, "%s: %s", troubles[i], answer_text(trouble, "message"));
    }
    if (answer_is_plain(table))
        return "plain stream";
    int64_t rescued = answer_total(table, "rescued");
    int64_t dead = answer_total(table, "dead_letters");
    return arena_printf(
        arena, "%s%s%s", rescued ? display_amount(arena, rescued, "rescued value") : "",
        rescued && dead ? ", " : "", dead ? display_amount(arena, dead, "dead letter") : "");
}

static void print(json_t *answer, struct arena *arena)
{
    const json_t *tables = json_object_get(answer, "tables");
    const json_t *views = json_object_get(answer, "views");
    if (json_array_size(tables) == 0) {
        puts("No tables yet. Produce to a topic, or use `tarn create` or `tarn load`.");
        view_print_list(views, arena);
        return;
    }
    size_t index;
    json_t *table;
    bool has_keys = false;
    json_array_foreach(tables, index, table)
        has_keys |= answer_key(table, arena)[0] != '\0';
    /* Without keys, the notes move up a column. */
    struct grid grid = {.layout = has_keys ? "lrrrrrll" : "lrrrrrl"};
    grid_row(&grid, "NAME", "PARTITIONS", "ROWS", "UNCOMMITTED", "FILES", "SIZE",
             has_keys ? "KEY" : "", "");
    json_array_foreach(tables, index, table) {
        bool is_plain = answer_is_plain(table);
        int64_t files = answer_integer(table, "files") + answer_integer(table, "delete_files");
        grid_row(&grid, answer_text(table, "name"),
                 display_count(arena, answer_integer(table, "partitions")),
                 display_count(arena, answer_integer(table, is_plain ? "records" : "rows")),
                 is_plain ? "-" : display_count(arena, answer_integer(table, "uncommitted_rows")),
                 is_plain ? "-" : display_count(arena, files),
                 is_plain ? "-" : display_size(arena, answer_integer(table, "bytes")),
                 has_keys ? answer_key(table, arena) : notes(table, arena), notes(table, arena));
    }
    grid_print(&grid);
    if (json_array_size(views) > 0)
        putchar('\n');
    view_print_list(views, arena);
}

static enum exit_status run(const struct invocation *call)
{
    if (option_given(call, "dropped"))
        return dropped_list_run(call);
    return remote_run(call, &(struct remote_call){"GET", NULL, NULL, print});
}

static const struct command_option options[] = {
    {"dropped", NULL, "list the dropped tables that `tarn undrop` can bring back", false},
    {0},
};

const struct command command_tables = {
    .name = "tables",
    .summary = "List the tables and views",
    .example = "tarn tables",
    .options = options,
    .run = run,
};
