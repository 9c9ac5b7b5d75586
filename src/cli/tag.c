#include <inttypes.h>
#include <stdio.h>

#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"

static void print(json_t *answer, struct arena *arena)
{
    const json_t *tag = json_object_get(answer, "tag");
    struct buffer name = {0};
    display_escape(bytes_of(answer_text(tag, "name")), &name);
    printf("%s: tag %s %s", answer_text(answer, "name"), buffer_string(&name),
           answer_text(answer, "result"));
    buffer_free(&name);
    if (answer_integer(tag, "snapshot_id"))
        printf(" (snapshot %" PRId64 ")", answer_integer(tag, "snapshot_id"));
    if (answer_integer(tag, "kept_until_ms") &&
        strcmp(answer_text(answer, "result"), "dropped") != 0)
        printf(", kept until %s", display_time(arena, answer_integer(tag, "kept_until_ms")));
    putchar('\n');
}

static enum exit_status drop(const struct invocation *call)
{
    if (call->option_count > 1) {
        struct error err;
        error_format(&err, ERROR_INVALID, "--drop goes with no other option");
        return command_misuse(call, &err);
    }
    struct buffer suffix = {0};
    buffer_text(&suffix, "/tags?name=");
    client_escape(&suffix, call->operands[1]);
    enum exit_status status =
        remote_run(call, &(struct remote_call){"DELETE", buffer_string(&suffix), NULL, print});
    buffer_free(&suffix);
    return status;
}

static bool fill_body(const struct invocation *call, json_t *body, struct error *err)
{
    static const struct quantity age = {QUANTITY_DURATION, 1, INT64_MAX / 2};
    const char *at = option_value(call, "at");
    const char *retention = option_value(call, "retention");
    TRY(definition_put(body, "name", call->operands[1], err));
    TRY(!at || definition_put(body, "at", at, err));
    int64_t retention_ms = 0;
    if (retention && !units_parse_quantity(retention, &age, &retention_ms, err))
        return error_wrap(err, "--retention");
    if (retention)
        json_object_set_new(body, "retention_ms", json_integer(retention_ms));
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    if (option_given(call, "drop"))
        return drop(call);
    json_t *body = json_pack("{s:b}", "replace", option_given(call, "replace"));
    struct error err;
    if (fill_body(call, body, &err))
        return remote_run(call, &(struct remote_call){"POST", "/tags", body, print});
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct command_option options[] = {
    {"at", "POINT", "an earlier snapshot's id, a tag or a time", false},
    {"retention", "DURATION", "remove the tag once its snapshot is this old", false},
    {"replace", NULL, "move or change a tag that exists", false},
    {"drop", NULL, "remove the tag", false},
    {0},
};

const struct command command_tag = {
    .name = "tag",
    .operands = "TOPIC NAME",
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Name a table's present state, and keep it",
    .details = "Commits every record acknowledged so far, and tags that snapshot. Its files stay\n"
               "for as long as the tag does. The same tag again does nothing.",
    .example = "tarn tag shop.orders before-backfill --retention 30d\n"
               "tarn tag shop.orders year-end --at 2026-01-01T00:00Z",
    .options = options,
    .run = run,
};
