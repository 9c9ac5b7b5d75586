#include <stdio.h>

#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"

/* For --rename and --retype. */
static bool add_pairs(const struct invocation *call, const char *option, json_t *body,
                      struct error *err)
{
    for (const struct given_option *given = call->options;
         given && given < call->options + call->option_count; given++) {
        if (strcmp(given->option->name, option) != 0)
            continue;
        if (!json_object_get(body, option))
            json_object_set_new(body, option, json_object());
        TRY(definition_put(json_object_get(body, option), given->value, given->second, err));
    }
    return true;
}

static bool add_drops(const struct invocation *call, json_t *body, struct error *err)
{
    const char *path;
    for (size_t i = 0; (path = option_value_at(call, "drop", i)); i++) {
        if (!utf8_valid(bytes_of(path)))
            return error_set(err, ERROR_INVALID, "the text for --drop is not UTF-8");
        if (i == 0)
            json_object_set_new(body, "drop", json_array());
        json_array_append_new(json_object_get(body, "drop"), json_string(path));
    }
    return true;
}

static bool add_additions(const struct invocation *call, json_t *body, struct error *err)
{
    struct buffer list = {0};
    const char *columns;
    for (size_t i = 0; (columns = option_value_at(call, "add", i)); i++)
        buffer_printf(&list, "%s%s", i ? ", " : "", columns);
    bool ok = !option_given(call, "add") || definition_put(body, "add", buffer_string(&list), err);
    buffer_free(&list);
    return ok;
}

static bool fill_body(const struct invocation *call, json_t *body, struct error *err)
{
    json_t *settings = json_object_get(body, "settings");
    size_t member_count = json_object_size(body);
    const char *columns = option_value(call, "columns");
    const char *name;
    TRY(definition_read_settings(call, settings, err));
    for (size_t i = 0; (name = option_value_at(call, "unset", i)); i++)
        TRY(definition_put(settings, name, NULL, err));
    TRY(!columns || definition_put(body, "add_columns", columns, err));
    TRY(add_additions(call, body, err) && add_drops(call, body, err));
    TRY(add_pairs(call, "rename", body, err) && add_pairs(call, "retype", body, err));
    return json_object_size(settings) > 0 || json_object_size(body) > member_count ||
           error_set(err, ERROR_INVALID, "alter needs a change, such as --set NAME=VALUE");
}

static void print(json_t *answer, struct arena *arena)
{
    definition_print_result(answer, arena);
    const json_t *retype = json_object_get(answer, "retype");
    if (!retype)
        return;
    bool is_dry_run = strcmp(answer_text(answer, "result"), "valid") == 0;
    printf("%s %s\n", display_amount(arena, answer_integer(retype, "files"), "file"),
           is_dry_run ? "would be rewritten" : "rewritten");
    struct grid grid = {.layout = "llrrr", .indent = "  "};
    grid_row(&grid, "column", "type", "back from _rescued", "newly rescued", "left in _rescued");
    size_t index;
    json_t *column;
    json_array_foreach(json_object_get(retype, "columns"), index, column)
        grid_row(&grid, answer_text(column, "column"), answer_text(column, "type"),
                 display_count(arena, answer_integer(column, "recovered")),
                 display_count(arena, answer_integer(column, "displaced")),
                 display_count(arena, answer_integer(column, "rescued")));
    grid_print(&grid);
}

static enum exit_status run(const struct invocation *call)
{
    json_t *body = json_pack("{s:{},s:b}", "settings", "dry_run", option_given(call, "dry-run"));
    struct error err;
    if (fill_body(call, body, &err))
        return remote_run_long(call, &(struct remote_call){"PATCH", "", body, print});
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"add", "COLUMNS", "add columns, such as 'price decimal(12,2), geo.alt double'", true},
    {"rename", "OLD NEW", "rename a column; records may go on using the old name", true},
    {"drop", "COLUMN", "drop a column", true},
    {"retype", "COLUMN TYPE", "change a column's type, and bring its values back from _rescued",
     true},
    {"columns", "COLUMNS", "as --add, but a dot is part of a name", false},
    SETTING_OPTIONS,
    DESCRIPTOR_OPTIONS,
    SET_OPTION,
    {"unset", "NAME", "restore a setting's default", true},
    {"dry-run", NULL, "only check the change, and count what a retype would move", false},
    {0},
};

const struct command command_alter = {
    .name = "alter",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Change a table's columns, layout or settings",
    .details = "Earlier records are committed first, under the old settings. Files that are\n"
               "already written keep their partitioning and order until tarn compact. Drops\n"
               "apply first, then renames, retypes and additions. A retype that is not a\n"
               "promotion rewrites the table, and returns when that is done.",
    .example = "tarn alter web.clicks --partition-by 'hour(seen)' --unset retention.ms\n"
               "tarn alter shop.orders --rename cost price --retype price 'decimal(12,2)'",
    .options = options,
    .run = run,
};
