#include "cli/commands.h"
#include "cli/flow.h"
#include "flows/definition.h"

static enum exit_status run(const struct invocation *call)
{
    struct error err;
    int64_t count_max = 0;
    if (!option_integer(call, "max-tables", 1, ROUTE_TABLES_MAX, &count_max, &err))
        return command_misuse(call, &err);
    json_t *body =
        count_max ? json_pack("{s:I}", "max_tables", (json_int_t)count_max) : json_object();
    return flow_command_run(call, "/api/v1/routes", (const char *const[]){"from", "to", NULL},
                            body);
}

static const struct command_option options[] = {
    {"from", "TOPIC", "the table to follow", false},
    {"to", "EXPRESSION", "SQL that gives the name of each row's table", false},
    {"join", "RULES", "a keyed table for --to to use, such as 'ops.rules USING (tenant)'", false},
    {"tables", "GLOB", "the names that it may write, also of tables that have rows", false},
    {"max-tables", "N", "how many tables it may write; 100 by default", false},
    FLOW_SINCE_OPTION,
    SET_OPTION,
    FLOW_OPTIONS,
    {0},
};

const struct command command_route = {
    .name = "route",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Split a table's rows among many, by an expression",
    .details = "Tables are made as rows name them. A row with no table that the route may write\n"
               "goes to NAME__unrouted, with the reason. A replacement keeps the position.",
    .example = "tarn route by-country --from shop.orders --to \"'orders.' || lower(country)\"",
    .options = options,
    .run = run,
};
