#include "catalog/catalog.h"
#include "cli/commands.h"
#include "cli/definition.h"

static bool fill_body(const struct invocation *call, json_t *body, struct error *err)
{
    json_t *settings = json_object_get(body, "settings");
    const char *columns = option_value(call, "columns");
    int64_t partition_count = 0;
    TRY(definition_put(body, "name", call->operands[0], err));
    TRY(option_integer(call, "partitions", 1, TOPIC_PARTITIONS_MAX, &partition_count, err));
    if (partition_count > 0)
        json_object_set_new(body, "partitions", json_integer(partition_count));
    TRY(definition_read_settings(call, settings, err));
    return !columns || definition_put(settings, "tarn.columns", columns, err);
}

static enum exit_status run(const struct invocation *call)
{
    json_t *body = json_pack("{s:{},s:b}", "settings", "replace", option_given(call, "replace"));
    struct error err;
    if (fill_body(call, body, &err))
        return remote_run(call, &(struct remote_call){"POST", NULL, body, definition_print_result});
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"partitions", "N", "the topic's Kafka partitions", false},
    {"columns", "COLUMNS", "such as 'id long, tags list<string>'; others are inferred", false},
    SETTING_OPTIONS,
    DESCRIPTOR_OPTIONS,
    SET_OPTION,
    {"replace", NULL, "give an existing table exactly these settings; its rows stay", false},
    {0},
};

const struct command command_create = {
    .name = "create",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Create a topic and its table",
    .details = "Does nothing if it exists with the same definition; another needs --replace.\n"
               "Producing to an unknown topic also creates it, with default settings.",
    .example =
        "tarn create web.clicks --partitions 4 --columns 'user_id long, seen timestamptz' "
        "\\\n  --partition-by 'day(seen)'\ntarn create shop.orders --key id --sequence version",
    .options = options,
    .run = run,
};
