#include <inttypes.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"

enum { LIMIT_DEFAULT = 20, LIMIT_MAX = 100000 };

static const char *count_text(const json_t *snapshot, const char *name, struct arena *arena)
{
    const json_t *count = json_object_get(snapshot, name);
    return json_is_integer(count) ? display_count(arena, json_integer_value(count)) : "?";
}

static const char *notes_text(const json_t *answer, const json_t *snapshot, struct arena *arena)
{
    int64_t id = answer_integer(snapshot, "id");
    const char *text = "";
    if (id == answer_integer(answer, "current_id"))
        text = ", current";
    else if (!json_is_true(json_object_get(snapshot, "is_ancestor")))
        text = ", not in effect";
    if (*answer_text(snapshot, "engine"))
        text = arena_printf(arena, "%s, by %s", text, answer_text(snapshot, "engine"));
    const json_t *refs = json_object_get(answer, "refs");
    for (size_t i = 0; i < json_array_size(refs); i++) {
        const json_t *ref = json_array_get(refs, i);
        if (answer_integer(ref, "snapshot_id") == id)
            text = arena_printf(arena, "%s, %s %s", text, answer_text(ref, "type"),
                                answer_text(ref, "name"));
    }
    return *text ? text + strlen(", ") : text;
}

static const char *id_text(const json_t *object, const char *name, struct arena *arena)
{
    return arena_printf(arena, "%" PRId64, answer_integer(object, name));
}

static void print_refs(const json_t *refs, struct arena *arena)
{
    struct grid grid = {.layout = "llrl"};
    putchar('\n');
    grid_row(&grid, "NAME", "KIND", "SNAPSHOT", "KEPT UNTIL");
    for (size_t i = 0; i < json_array_size(refs); i++) {
        const json_t *ref = json_array_get(refs, i);
        int64_t until_ms = answer_integer(ref, "kept_until_ms");
        grid_row(&grid, answer_text(ref, "name"), answer_text(ref, "type"),
                 id_text(ref, "snapshot_id", arena), until_ms ? display_time(arena, until_ms) : "");
    }
    grid_print(&grid);
}

static void print(json_t *answer, struct arena *arena)
{
    const json_t *snapshots = json_object_get(answer, "snapshots");
    if (json_array_size(snapshots) == 0) {
        printf("%s: no snapshots yet; the first comes with its first commit of rows\n",
               answer_text(answer, "name"));
        return;
    }
    struct grid grid = {.layout = "rllrrrl"};
    grid_row(&grid, "SNAPSHOT", "TIME", "OPERATION", "ADDED", "REMOVED", "ROWS", "");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        grid_row(&grid, id_text(snapshot, "id", arena),
                 display_time(arena, answer_integer(snapshot, "timestamp_ms")),
                 answer_text(snapshot, "operation"), count_text(snapshot, "added_rows", arena),
                 count_text(snapshot, "removed_rows", arena), count_text(snapshot, "rows", arena),
                 notes_text(answer, snapshot, arena));
    }
    grid_print(&grid);
    int64_t more = answer_integer(answer, "snapshot_count") - (int64_t)json_array_size(snapshots);
    if (more > 0)
        printf("and %s; --limit shows more\n", display_amount(arena, more, "older snapshot"));
    if (json_array_size(json_object_get(answer, "refs")) > 0)
        print_refs(json_object_get(answer, "refs"), arena);
}

static enum exit_status run(const struct invocation *call)
{
    int64_t limit = LIMIT_DEFAULT;
    struct error err;
    if (!option_integer(call, "limit", 1, LIMIT_MAX, &limit, &err))
        return command_misuse(call, &err);
    char suffix[64];
    snprintf(suffix, sizeof suffix, "/history?limit=%" PRId64, limit);
    return remote_run(call, &(struct remote_call){"GET", suffix, NULL, print});
}

static const struct command_option options[] = {
    {"limit", "N", "how many snapshots to show (20)", false},
    {0},
};

const struct command command_history = {
    .name = "history",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "List a table's snapshots and tags",
    .details = "The newest comes first. `tarn sql --at` reads one, and `tarn rollback` goes back\n"
               "to one.",
    .example = "tarn history web.clicks --limit 5",
    .options = options,
    .run = run,
};
