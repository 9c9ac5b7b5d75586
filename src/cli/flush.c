#include <stdio.h>

#include "cli/commands.h"
#include "cli/remote.h"

static void print(json_t *table, struct arena *arena)
{
    printf("%s: committed; %s\n", answer_text(table, "name"), answer_contents(table, arena));
}

static enum exit_status run(const struct invocation *call)
{
    return remote_run(call, &(struct remote_call){"POST", "/flush", json_object(), print});
}

const struct command command_flush = {
    .name = "flush",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Commit a table now",
    .details = "Returns once every record acknowledged so far is in the `lake` warehouse.\n"
               "The `live` warehouse and `tarn sql` need no flush.",
    .example = "tarn flush web.clicks",
    .run = run,
};
