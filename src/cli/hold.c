#include <stdio.h>

#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "table/edit.h"

static void print(json_t *table, struct arena *arena)
{
    const char *name = answer_text(table, "name");
    int64_t held_ms = answer_integer(table, "held_ms");
    if (held_ms > 0)
        printf("%s: committed, and held for %s; `tarn flush %s` ends the hold\n", name,
               display_duration(arena, held_ms), name);
    else
        printf("%s: not held\n", name);
}

static enum exit_status run(const struct invocation *call)
{
    static const struct quantity length = {QUANTITY_DURATION, 0, HOLD_MS_MAX};
    const char *text = option_value(call, "for");
    int64_t duration_ms = 0;
    struct error err;
    if (!text) {
        error_format(&err, ERROR_INVALID, "hold needs a length, such as --for 10m");
        return command_misuse(call, &err);
    }
    if (!units_parse_quantity(text, &length, &duration_ms, &err)) {
        error_format_context(&err, "--for");
        return command_misuse(call, &err);
    }
    json_t *body = json_pack("{s:I}", "duration_ms", (json_int_t)duration_ms);
    return remote_run(call, &(struct remote_call){"POST", "/hold", body, print});
}

static const struct command_option options[] = {
    {"for", "DURATION", "how long, up to 24h; 0 ends a hold without a commit", false},
    {0},
};

const struct command command_hold = {
    .name = "hold",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Commit a table, then pause its commits",
    .details = "Another engine's MERGE or overwrite then meets no conflict. Producers go on, and\n"
               "`live` stays fresh. `tarn flush` or a restart ends the hold early.",
    .example = "tarn hold shop.orders --for 10m",
    .options = options,
    .run = run,
};
