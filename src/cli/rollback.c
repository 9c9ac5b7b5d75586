#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/remote.h"

static const char *snapshot_words(const json_t *snapshot, struct arena *arena)
{
    const json_t *rows = json_object_get(snapshot, "rows");
    const char *text =
        arena_printf(arena, "snapshot %" PRId64 " of %s", answer_integer(snapshot, "id"),
                     display_time(arena, answer_integer(snapshot, "timestamp_ms")));
    return json_is_integer(rows)
               ? arena_printf(arena, "%s (%s)", text,
                              display_amount(arena, json_integer_value(rows), "row"))
               : text;
}

static void print(json_t *answer, struct arena *arena)
{
    const char *name = answer_text(answer, "name");
    const char *result = answer_text(answer, "result");
    const json_t *from = json_object_get(answer, "from");
    bool is_done = strcmp(result, "rolled_back") == 0;
    bool is_unchanged = strcmp(result, "unchanged") == 0;
    const char *verb = is_done ? "rolled back to" : "would roll back to";
    printf("%s: %s %s\n", name, is_unchanged ? "already at" : verb,
           snapshot_words(json_object_get(answer, "to"), arena));
    bool moves = json_is_object(from) && !json_equal(from, json_object_get(answer, "to"));
    if (moves)
        printf("  from %s\n", snapshot_words(from, arena));
    const char *columns = answer_names(answer, "restored_columns", arena);
    if (*columns)
        printf("  columns as they were then: %s\n", columns);
    if (answer_integer(answer, "uncommitted_rows") > 0)
        printf("  on top of it: %s; to undo those too, flush and then roll back\n",
               display_amount(arena, answer_integer(answer, "uncommitted_rows"),
                              "uncommitted record"));
    if (is_done && moves)
        printf("  to undo this: tarn rollback %s --to %" PRId64 "\n", name,
               answer_integer(from, "id"));
}

static enum exit_status run(const struct invocation *call)
{
    const char *to = option_value(call, "to");
    json_t *body = json_pack("{s:b}", "dry_run", option_given(call, "dry-run"));
    struct error err;
    if (to && definition_put(body, "to", to, &err))
        return remote_run(call, &(struct remote_call){"POST", "/rollback", body, print});
    if (!to) {
        error_format(&err, ERROR_INVALID, "rollback needs --to");
        error_format_hint(&err, "Give a tag, a time, or a snapshot's id from `tarn history`.");
    }
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"to", "POINT", "a snapshot's id, a tag or a time", false},
    {"dry-run", NULL, "only show what would change", false},
    {0},
};

const struct command command_rollback = {
    .name = "rollback",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Take a table back to a snapshot that it keeps",
    .details = "Producers go on, and records that are not yet committed stay on top. Look-ups and\n"
               "the changelog follow; the topic keeps its records. Another rollback undoes it.",
    .example = "tarn rollback shop.orders --to before-backfill --dry-run\n"
               "tarn rollback shop.orders --to 2026-06-01T10:00Z",
    .options = options,
    .run = run,
};
