#include <stdio.h>
#include <stdlib.h>

#include "catalog/catalog.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"

static const char *count_at(const json_t *object, const char *name, struct arena *arena)
{
    return json_is_integer(json_object_get(object, name))
               ? display_count(arena, answer_integer(object, name))
               : "none";
}

static void print_list(json_t *answer, struct arena *arena)
{
    json_t *groups = json_object_get(answer, "groups");
    if (json_array_size(groups) == 0) {
        puts("No consumer group has members or offsets.");
        return;
    }
    struct grid grid = {.layout = "llrrl"};
    grid_row(&grid, "NAME", "STATE", "MEMBERS", "LAG", "TOPICS");
    size_t index;
    json_t *group;
    json_array_foreach(groups, index, group)
        grid_row(&grid, answer_text(group, "name"), answer_text(group, "state"),
                 count_at(group, "member_count", arena), count_at(group, "lag", arena),
                 answer_names(group, "topics", arena));
    grid_print(&grid);
}

static void print_group(json_t *group, struct arena *arena)
{
    struct grid facts = {.layout = "ll"};
    grid_row(&facts, "Group", answer_text(group, "name"));
    grid_row(&facts, "State", answer_text(group, "state"));
    grid_row(&facts, "Lag", count_at(group, "lag", arena));
    size_t index;
    json_t *at;
    json_array_foreach(json_object_get(group, "members"), index, at)
        grid_row(
            &facts, index ? "" : "Members",
            arena_printf(arena, "%s at %s", answer_text(at, "client_id"), answer_text(at, "host")));
    grid_print(&facts);
    putchar('\n');

    struct grid grid = {.layout = "lrrrrl"};
    grid_row(&grid, "TOPIC", "PARTITION", "OFFSET", "END", "LAG", "COMMITTED");
    json_array_foreach(json_object_get(group, "offsets"), index, at)
        grid_row(&grid, answer_text(at, "topic"), count_at(at, "partition", arena),
                 count_at(at, "offset", arena), count_at(at, "end", arena),
                 count_at(at, "lag", arena),
                 display_time(arena, answer_integer(at, "committed_ms")));
    grid_print(&grid);
}

static void print_reset(json_t *answer, struct arena *arena)
{
    struct grid grid = {.layout = "lrrrr"};
    grid_row(&grid, "TOPIC", "PARTITION", "FROM", "TO", "LAG");
    size_t index;
    json_t *at;
    json_array_foreach(json_object_get(answer, "moves"), index, at)
        grid_row(&grid, answer_text(at, "topic"), count_at(at, "partition", arena),
                 count_at(at, "from", arena), count_at(at, "to", arena),
                 count_at(at, "lag", arena));
    grid_print(&grid);
    if (json_is_true(json_object_get(answer, "dry_run")))
        puts("Nothing was changed.");
}

static bool fill_reset(const struct invocation *call, json_t *body, struct error *err)
{
    const char *to = option_value(call, "to");
    const char *topic = option_value(call, "topic");
    int64_t partition = -1;
    if (!to)
        return error_set(err, ERROR_INVALID, "a reset needs a place, such as --to earliest");
    TRY(option_integer(call, "partition", 0, TOPIC_PARTITIONS_MAX - 1, &partition, err));
    if (partition >= 0)
        json_object_set_new(body, "partition", json_integer(partition));
    json_object_set_new(body, "dry_run", json_boolean(option_given(call, "dry-run")));
    return definition_put(body, "to", to, err) &&
           (!topic || definition_put(body, "topic", topic, err));
}

static bool choose_call(const struct invocation *call, struct buffer *path, struct remote_call *out,
                        struct error *err)
{
    const char *verb = call->operand_count ? call->operands[0] : "";
    bool resets = strcmp(verb, "reset") == 0;
    if (call->operand_count && (call->operand_count != 2 || (!resets && strcmp(verb, "show") != 0)))
        return error_set(err, ERROR_INVALID, "groups takes show or reset, and then a group's name");
    if (!resets && call->option_count)
        return error_set(err, ERROR_INVALID, "--%s is for a reset", call->options[0].option->name);
    buffer_text(path, "/api/v1/groups");
    *out = (struct remote_call){"GET", .print = call->operand_count ? print_group : print_list};
    if (call->operand_count) {
        buffer_byte(path, '/');
        client_escape(path, call->operands[1]);
    }
    if (!resets)
        return true;
    buffer_text(path, "/reset");
    *out = (struct remote_call){"POST", NULL, json_object(), print_reset};
    return fill_reset(call, out->body, err);
}

static enum exit_status run(const struct invocation *call)
{
    struct buffer path = {0};
    struct remote_call remote = {0};
    struct error err;
    bool is_valid = choose_call(call, &path, &remote, &err);
    if (!is_valid)
        json_decref(remote.body);
    enum exit_status status =
        is_valid ? remote_run_at(call, buffer_string(&path), &remote) : command_misuse(call, &err);
    buffer_free(&path);
    return status;
}

static const struct command_option options[] = {
    {"to", "PLACE", "earliest, latest, an offset, or a time (in UTC unless it has a zone)", false},
    {"topic", "TOPIC", "reset only this topic; by default all that the group has read", false},
    {"partition", "N", "with --topic: reset only this partition", false},
    {"dry-run", NULL, "only show where each offset would go", false},
    {0},
};

const struct command command_groups = {
    .name = "groups",
    .operands = "[show|reset GROUP]",
    .operands_max = 2,
    .summary = "List consumer groups with their lag, or reset their offsets",
    .details = "A group can be reset only while it has no members.",
    .example = "tarn groups\ntarn groups reset billing --to 2024-06-01T10:00Z --dry-run",
    .options = options,
    .run = run,
};
