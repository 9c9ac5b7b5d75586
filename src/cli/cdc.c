#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cdc/definition.h"
#include "cdc/url.h"
#include "cli/cdc_verify.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "scheduler/scheduler.h"

static void print_columns(const json_t *table, struct arena *arena)
{
    printf("\n");
    struct grid title = {.layout = "l"};
    grid_row(&title, arena_printf(arena, "%s -> %s", answer_text(table, "source"),
                                  answer_text(table, "table")));
    grid_print(&title);
    struct grid grid = {.layout = "lll", .indent = "  "};
    size_t index;
    json_t *column;
    json_array_foreach(json_object_get(table, "columns"), index, column)
        grid_row(&grid, answer_text(column, "name"), answer_text(column, "source_type"),
                 *answer_text(column, "type") ? answer_text(column, "type") : "left out");
    grid_print(&grid);
}

static void add_trouble(const char *label, const char *about, const json_t *trouble,
                        struct grid *grid, struct arena *arena)
{
    grid_row(
        grid, label,
        arena_printf(arena, "%s%s%s", about, *about ? ": " : "", answer_text(trouble, "message")));
    if (*answer_text(trouble, "hint"))
        grid_row(grid, "", answer_text(trouble, "hint"));
}

static void print(json_t *answer, struct arena *arena)
{
    const char *result = answer_text(answer, "result");
    bool is_dry_run = strcmp(result, "valid") == 0;
    printf("%s: %s\n", answer_text(answer, "name"),
           is_dry_run                       ? "can go ahead; nothing was changed"
           : strcmp(result, "refused") == 0 ? "cannot go ahead as it is"
                                            : result);
    const json_t *tables = json_object_get(answer, "tables");
    struct grid grid = {.layout = "llrll", .indent = "  "};
    struct grid troubles = {.layout = "ll", .indent = "  "};
    size_t index;
    json_t *item;
    json_array_foreach(tables, index, item) {
        if (json_object_get(item, "message")) {
            add_trouble("skipped", answer_text(item, "source"), item, &troubles, arena);
            continue;
        }
        if (json_object_get(item, "caution"))
            add_trouble("caution", answer_text(item, "source"), json_object_get(item, "caution"),
                        &troubles, arena);
        if (grid.cell_count == 0)
            grid_row(&grid, "SOURCE", "TABLE", "ROWS, ABOUT", "KEY", "PARTITIONING");
        grid_row(&grid, answer_text(item, "source"), answer_text(item, "table"),
                 display_count(arena, answer_integer(item, "row_estimate")),
                 answer_key(item, arena), answer_text(item, "partition_by"));
    }
    if (tables && json_array_size(tables) == 0)
        grid_row(&troubles, "note", "no table matches yet");
    json_array_foreach(json_object_get(answer, "idle_rules"), index, item)
        grid_row(&troubles, "caution",
                 arena_printf(arena, "--%s '%s' matches nothing yet", answer_text(item, "option"),
                              answer_text(item, "rule")));
    json_array_foreach(json_object_get(answer, "obstacles"), index, item)
        add_trouble("obstacle", "", item, &troubles, arena);
    grid_print(&grid);
    grid_print(&troubles);
    json_array_foreach(tables, index, item)
        if (is_dry_run && !json_object_get(item, "message"))
            print_columns(item, arena);
}

/* The operands lie in the process's title, from which this takes the passwords. */
static json_t *take_urls(const struct invocation *call)
{
    json_t *urls = json_array();
    for (size_t i = 0; i < call->operand_count; i++) {
        if (i > 0)
            json_array_append_new(urls, json_string(call->operands[i]));
        struct bytes password = cdc_url_find_password(call->operands[i]);
        if (password.data)
            memset((void *)password.data, '*', password.size);
    }
    return urls;
}

static bool fill_definition(const struct invocation *call, json_t *body, struct error *err)
{
    if (json_array_size(json_object_get(body, "sources")) + 1 < call->operand_count)
        return error_set(err, ERROR_INVALID, "a URL is not UTF-8");
    if (call->operand_count < 2) {
        error_set(err, ERROR_INVALID, "the job needs a database's URL");
        return error_hint(err, "Write it as mysql://USER@HOST/DATABASE or postgres://...");
    }
    const char *space = option_value(call, "namespace");
    const char *column = option_value(call, "shard-column");
    const char *file = option_value(call, "password-file");
    char real[PATH_MAX];
    if (file && file[0] != '/' && realpath(file, real))
        file = real;
    int64_t chunk_rows = 0;
    TRY(option_integer(call, "chunk-rows", 1, CDC_CHUNK_ROWS_MAX, &chunk_rows, err));
    json_object_update_new(body, json_pack("{s:{}, s:I, s:b, s:b}", "settings", "chunk_rows",
                                           (json_int_t)chunk_rows, "replace",
                                           option_given(call, "replace"), "dry_run",
                                           option_given(call, "dry-run")));
    return definition_put_list(call, "tables", ",", body, err) &&
           definition_put_list(call, "exclude", ",", body, err) &&
           definition_put_list(call, "omit", ",", body, err) &&
           definition_put_list(call, "merge", "", body, err) &&
           definition_put_list(call, "key", "", body, err) &&
           definition_put_list(call, "partition", "", body, err) &&
           (!space || definition_put(body, "namespace", space, err)) &&
           (!column || definition_put(body, "shard_column", column, err)) &&
           (!file || definition_put(body, "password_file", file, err)) &&
           option_pairs(call, "set", json_object_get(body, "settings"), err);
}

static enum exit_status run(const struct invocation *call)
{
    if (option_given(call, "verify") || option_given(call, "repair"))
        return cdc_run_verify(call);
    json_t *body = json_pack("{s:o}", "sources", take_urls(call));
    struct error err;
    if (!job_check_name(call->operands[0], &err) || !fill_definition(call, body, &err)) {
        json_decref(body);
        return command_misuse(call, &err);
    }
    char *path = mem_printf("/api/v1/cdc/%s", call->operands[0]);
    enum exit_status status =
        remote_run_at(call, path, &(struct remote_call){"PUT", NULL, body, print});
    free(path);
    return status;
}

static const struct command_option options[] = {
    {"tables", "GLOB", "the tables to follow, as TABLE or SCHEMA.TABLE; by default all", true},
    {"exclude", "GLOB", "tables to leave out", true},
    {"namespace", "NAME", "of the tables here; by default the job's name", false},
    {"password-file", "FILE", "on the node's machine: one line with the password", false},
    {"merge", "GLOB=TABLE", "put these shards into one table", true},
    {"shard-column", "NAME", "add each row's shard to merged tables, as part of the key", false},
    {"key", "GLOB=COLUMNS", "key these tables by other columns than their primary key", true},
    {"partition", "GLOB=TERMS", "partition these tables, when they are made; or none", true},
    {"omit", "GLOB.COLUMN", "columns to leave out", true},
    {"chunk-rows", "N", "rows to copy at a time; by default what takes 0.2 seconds", false},
    SET_OPTION,
    {"replace", NULL, "change the definition of a job that exists", false},
    {"dry-run", NULL, "only show the mapping, and what stands in the way", false},
    {"verify", NULL, "with no URL: compare the job's tables, or --tables, with their source",
     false},
    {"repair", NULL, "with --verify: have the job mend those that differ", false},
    {0},
};

const struct command command_cdc = {
    .name = "cdc",
    .operands = "NAME URL...",
    .operands_min = 1,
    .operands_max = OPERANDS_ANY,
    .summary = "Copy a MySQL or PostgreSQL database into tables, and follow it",
    .details = "It checks the server first, and then returns at once. Several URLs are shards of\n"
               "one database. `tarn jobs show NAME` has the state of each table.",
    .example = "tarn cdc shop mysql://tarn@db1/shop --password-file /etc/tarn/shop.password\n"
               "tarn cdc crm postgres://tarn@db2/crm --exclude 'tmp_*' --dry-run\n"
               "tarn cdc shop --verify --repair",
    .options = options,
    .run = run,
};
