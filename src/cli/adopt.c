#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "client/client.h"

static void print_table(const json_t *answer, struct grid *grid, struct arena *arena)
{
    int64_t equality_count = answer_integer(answer, "equality_delete_files");
    int64_t duplicate_count = answer_integer(answer, "duplicate_rows");
    grid_row(grid, "has",
             arena_printf(arena, "%s, %s, %s",
                          display_amount(arena, answer_integer(answer, "snapshots"), "snapshot"),
                          display_amount(arena, answer_integer(answer, "files"), "data file"),
                          display_size(arena, answer_integer(answer, "bytes"))));
    grid_row(grid, "key", *answer_key(answer, arena) ? answer_key(answer, arena) : "none");
    if (equality_count)
        grid_row(grid, "deletes",
                 arena_printf(arena, "%s into position deletes",
                              display_amount(arena, equality_count, "equality delete file")));
    if (duplicate_count)
        grid_row(grid, "duplicates",
                 arena_printf(arena, "%s to delete; the latest of each key stays",
                              display_amount(arena, duplicate_count, "row")));
    if (*answer_text(answer, "location"))
        grid_row(grid, "new files", answer_text(answer, "location"));
}

static void print(const json_t *answer)
{
    struct arena arena = {0};
    const char *result = answer_text(answer, "result");
    printf("%s: %s\n", answer_text(answer, "name"),
           strcmp(result, "valid") == 0     ? "can be adopted; nothing was changed"
           : strcmp(result, "refused") == 0 ? "cannot be adopted as it is"
                                            : result);
    struct grid grid = {.layout = "ll", .indent = "  "};
    if (*answer_text(answer, "metadata_location"))
        grid_row(&grid, "from", answer_text(answer, "metadata_location"));
    if (json_object_get(answer, "files"))
        print_table(answer, &grid, &arena);
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(answer, "obstacles"), index, item) {
        grid_row(&grid, "obstacle", answer_text(item, "message"));
        if (*answer_text(item, "hint"))
            grid_row(&grid, "", answer_text(item, "hint"));
    }
    json_array_foreach(json_object_get(answer, "notes"), index, item)
        if (json_is_string(item))
            grid_row(&grid, "note", json_string_value(item));
    grid_print(&grid);
    arena_free(&arena);
}

static bool fill_body(const struct invocation *call, json_t *body, struct error *err)
{
    const char *source = call->operands[1];
    const char *table = option_value(call, "table");
    char real[PATH_MAX];
    /* The node has another working folder. */
    if (source[0] != '/' && (strchr(source, '/') || strchr(source, '.')) && realpath(source, real))
        source = real;
    return definition_put(body, "source", source, err) &&
           (!table || definition_put(body, "table", table, err)) &&
           definition_read_settings(call, json_object_get(body, "settings"), err);
}

static enum exit_status run(const struct invocation *call)
{
    json_t *body =
        json_pack("{s:{}, s:b, s:b}", "settings", "identifier_key",
                  option_given(call, "identifier-key"), "dry_run", option_given(call, "dry-run"));
    char *path = client_table_path(call->operands[0], "/adopt");
    struct client *client = NULL;
    json_t *answer = NULL;
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!fill_body(call, body, &err) || !client_open(call->server, &client, &err))
        status = command_misuse(call, &err);
    else if (!client_call(client, "POST", path, body, &answer, &err))
        status = command_fail(call, &err);
    else
        (call->json ? command_print_json : print)(answer);
    if (json_array_size(json_object_get(answer, "obstacles")) > 0)
        status = EXIT_FAILED;
    json_decref(answer);
    json_decref(body);
    client_close(client);
    free(path);
    return status;
}

static const struct command_option options[] = {
    {"table", "NAME", "the table's name in the catalog SOURCE, if that is not TOPIC", false},
    {"identifier-key", NULL, "take the table's identifier fields as the key", false},
    SETTING_OPTIONS,
    DESCRIPTOR_OPTIONS,
    SET_OPTION,
    {"dry-run", NULL, "only show what would be done, and what stands in the way", false},
    {0},
};

const struct command command_adopt = {
    .name = "adopt",
    .operands = "TOPIC SOURCE",
    .operands_min = 2,
    .operands_max = 2,
    .summary = "Take over an existing Iceberg table, copying no data",
    .details = "SOURCE is a metadata file, a Hadoop table's folder, or a REST or Hive catalog.\n"
               "The files must lie under the node's storage.roots. Stop other writers first.",
    .example = "tarn adopt shop.orders s3://lake/shop/orders --key id --dry-run\n"
               "tarn adopt shop.orders thrift://hive:9083 --identifier-key",
    .options = options,
    .run = run,
};
