#include "cli/commands.h"
#include "cli/definition.h"

static bool fill_body(const struct invocation *call, json_t *body, struct error *err)
{
    json_t *settings = json_object_get(body, "settings");
    const char *columns = option_value(call, "columns");
    const char *name;
    TRY(definition_read_settings(call, settings, err));
    for (size_t i = 0; (name = option_value_at(call, "unset", i)); i++)
        TRY(definition_put(settings, name, NULL, err));
    if (columns)
        return definition_put(body, "add_columns", columns, err);
    return json_object_size(settings) > 0 ||
           error_set(err, ERROR_INVALID, "alter needs a change, such as --set NAME=VALUE");
}

static enum exit_status run(const struct invocation *call)
{
    json_t *body = json_pack("{s:{},s:b}", "settings", "dry_run", option_given(call, "dry-run"));
    struct error err;
    if (fill_body(call, body, &err))
        return remote_run(call, &(struct remote_call){"PATCH", "", body, definition_print_result});
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"columns", "COLUMNS", "more columns to declare, such as 'price decimal(12,2)'", false},
    SETTING_OPTIONS,
    SET_OPTION,
    {"unset", "NAME", "restore a setting's default", true},
    {"dry-run", NULL, "only check the change", false},
    {0},
};

const struct command command_alter = {
    .name = "alter",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Change a table's settings, or declare more columns",
    .details = "Earlier records are committed first, under the old settings. Files that are\n"
               "already written keep their partitioning.",
    .example = "tarn alter web.clicks --partition-by 'hour(seen)' --unset retention.ms",
    .options = options,
    .run = run,
};
