#include "cli/commands.h"
#include "cli/flow.h"

static enum exit_status run(const struct invocation *call)
{
    return flow_command_run(call, "/api/v1/pipelines",
                            (const char *const[]){"from", "into", "sql", NULL}, json_object());
}

static const struct command_option options[] = {
    {"from", "TOPIC", "the table to follow", false},
    {"into", "TOPIC", "the table to write; it is made, or gets the columns that it lacks", false},
    {"sql", "QUERY", "a SELECT from that table, or @FILE", false},
    FLOW_SINCE_OPTION,
    {"batch", NULL, "run once, over the rows that there are", false},
    {"key", "COLUMNS", "of the table to write; by default the source's, if it has one", false},
    SET_OPTION,
    FLOW_OPTIONS,
    {0},
};

const struct command command_pipeline = {
    .name = "pipeline",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Run a query over each new row of a table, into another",
    .details = "It checks the query first, and then returns at once. A replacement keeps the\n"
               "position; `tarn jobs rerun NAME` applies it to earlier rows too.",
    .example = "tarn pipeline paid --from shop.orders --into shop.paid \\\n"
               "  --sql \"SELECT id, amount FROM shop.orders WHERE status = 'paid'\"\n"
               "tarn pipeline detail --from web.raw --into web.detail --sql @detail.sql --replace",
    .options = options,
    .run = run,
};
