#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "cli/undrop.h"

static void print(json_t *answer, struct arena *arena)
{
    const char *verb = json_is_true(json_object_get(answer, "dropped")) ? "dropped" : "would drop";
    if (*answer_names(answer, "views", arena))
        printf("%s: %s the view\n", answer_names(answer, "views", arena), verb);
    if (*answer_text(answer, "job"))
        printf("%s: %s the materialized view's job\n", answer_text(answer, "job"), verb);
    size_t index;
    json_t *table;
    json_array_foreach(json_object_get(answer, "tables"), index, table)
        if (answer_is_plain(table))
            printf("%s: %s a plain stream of %s\n", answer_text(table, "name"), verb,
                   display_amount(arena, answer_integer(table, "records"), "record"));
        else
            printf("%s: %s %s and %s (%s)\n", answer_text(table, "name"), verb,
                   display_amount(arena, answer_integer(table, "rows"), "row"),
                   display_amount(arena, answer_integer(table, "files"), "file"),
                   display_size(arena, answer_integer(table, "bytes")));
    const char *name = answer_text(json_array_get(json_object_get(answer, "tables"), 0), "name");
    if (json_is_true(json_object_get(answer, "dropped")) && answer_integer(answer, "expires_ms"))
        printf("`tarn undrop %s` brings it back until %s.\n"
               "Its files stay until then; `tarn drop %s --dropped` frees their room now.\n",
               name, display_time(arena, answer_integer(answer, "expires_ms")), name);
}

static enum exit_status run(const struct invocation *call)
{
    bool is_dry_run = option_given(call, "dry-run");
    if (option_given(call, "dropped"))
        return dropped_purge_run(call, is_dry_run);
    char query[sizeof "?dry_run=false&purge=false"];
    snprintf(query, sizeof query, "?dry_run=%s&purge=%s", is_dry_run ? "true" : "false",
             option_given(call, "purge") ? "true" : "false");
    return remote_run(call, &(struct remote_call){"DELETE", query, NULL, print});
}

static const struct command_option options[] = {
    {"purge", NULL, "delete its files at once, so that it cannot be brought back", false},
    {"dropped", NULL, "purge the tables of that name that were dropped before, and no other",
     false},
    {"dry-run", NULL, "only show what would go", false},
    {0},
};

const struct command command_drop = {
    .name = "drop",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Remove a topic and its table, or a view",
    .details = "Its records, its files and its companions go too. `tarn undrop` brings them\n"
               "back for as long as the node's drop.retention, a day by default.",
    .example = "tarn drop web.clicks --dry-run",
    .options = options,
    .run = run,
};
