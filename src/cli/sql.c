#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/script.h"
#include "cli/sql_into.h"
#include "cli/sql_session.h"
#include "sql/text.h"

static enum exit_status run_script(struct sql_session *session, const struct invocation *call)
{
    const char *script = call->operand_count > 0 ? call->operands[0] : "-";
    struct buffer file = {0};
    struct error err;
    bool ok = script_read(script, &file, &script, &err);
    enum exit_status status = EXIT_OK;
    if (ok && !*text_skip_blank(script)) {
        error_format(&err, ERROR_INVALID, "the query is empty");
        status = command_misuse(call, &err);
    } else if (ok && option_given(call, "into")) {
        status = sql_into_run(call, script);
    } else if (!ok || !sql_session_run(session, script, &err)) {
        status = command_fail(call, &err);
    }
    buffer_free(&file);
    return status;
}

static enum exit_status run(const struct invocation *call)
{
    static const char *const names[] = {"table", "csv", "json", NULL};
    static const struct sql_format *const formats[] = {&sql_format_table, &sql_format_csv,
                                                       &sql_format_json};
    struct sql_session session = {.format = call->json ? &sql_format_json : &sql_format_table,
                                  .at = option_value(call, "at"),
                                  .tag = option_value(call, "tag"),
                                  .explain = option_given(call, "explain"),
                                  .verbatim = option_given(call, "verbatim")};
    int choice = -1;
    struct error err;
    if (session.at && session.tag) {
        error_format(&err, ERROR_INVALID, "--at does not go with --tag");
        return command_misuse(call, &err);
    }
    if (!sql_into_check(call, &err) || !option_choice(call, "output", names, &choice, &err) ||
        !client_open(call->server, &session.client, &err))
        return command_misuse(call, &err);
    if (choice >= 0)
        session.format = formats[choice];

    enum exit_status status = EXIT_OK;
    if (call->operand_count == 0 && isatty(STDIN_FILENO) && !option_given(call, "into"))
        sql_prompt(&session, call);
    else
        status = run_script(&session, call);
    free(session.time_zone);
    client_close(session.client);
    return status;
}

const struct command command_sql = {
    .name = "sql",
    .operands = "[QUERY]",
    .operands_max = 1,
    .summary = "Query tables with DuckDB's SQL",
    .details = "Queries see every acknowledged record. QUERY may be several statements, or @FILE.\n"
               "Without it they come from standard input or, at a terminal, from a prompt.",
    .example = "tarn sql \"SELECT page, count(*) FROM web.clicks GROUP BY ALL\"\n"
               "tarn sql @report.sql --output csv > report.csv\n"
               "tarn sql @fixed.sql --into web.clicks --overwrite partitions",
    .options =
        (const struct command_option[]){
            {.name = "output",
             .value = "FORMAT",
             .help = "table, csv, or json for an object a line"},
            {.name = "at",
             .value = "SNAPSHOT|TIME",
             .help = "read the tables as they were committed then"},
            {.name = "tag", .value = "NAME", .help = "read the tables at a tag or branch"},
            {.name = "explain",
             .help = "show the files read and skipped, and the plan; run nothing"},
            {.name = "verbatim", .help = "in CSV, put no ' before text that looks like a formula"},
            {.name = "into", .value = "TOPIC", .help = "write the result to a table in one commit"},
            {.name = "overwrite",
             .value = "WHAT",
             .help = "with --into: the result's partitions, or all"},
            {.name = "dry-run", .help = "with --into: check every row and write none"},
            {0},
        },
    .run = run,
};
