#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"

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
}

static enum exit_status run(const struct invocation *call)
{
    const char *query = option_given(call, "dry-run") ? "?dry_run=true" : "";
    return remote_run(call, &(struct remote_call){"DELETE", query, NULL, print});
}

static const struct command_option options[] = {
    {"dry-run", NULL, "only show what would go", false},
    {0},
};

const struct command command_drop = {
    .name = "drop",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Remove a topic and its table, or a view",
    .details = "Its records, its files and its dead letters go too, for good.",
    .example = "tarn drop web.clicks --dry-run",
    .options = options,
    .run = run,
};
