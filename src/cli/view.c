#include "cli/view.h"

#include <stdio.h>

#include "cli/commands.h"
#include "cli/display.h"
#include "cli/flow.h"
#include "cli/script.h"
#include "client/client.h"

void view_print_list(const json_t *views, struct arena *arena)
{
    if (json_array_size(views) == 0)
        return;
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "VIEW", "READS");
    for (size_t i = 0; i < json_array_size(views); i++) {
        const json_t *view = json_array_get(views, i);
        grid_row(&grid, answer_text(view, "name"),
                 json_is_null(json_object_get(view, "reads")) ? "(another engine's view)"
                                                              : answer_names(view, "reads", arena));
    }
    grid_print(&grid);
}

static void add_topic(const json_t *view, const char *label, struct grid *grid, struct arena *arena)
{
    if (*answer_text(view, "topic"))
        grid_row(grid, label, arena_printf(arena, "%s, read-only", answer_text(view, "topic")));
    if (*answer_text(view, "topic_obstacle"))
        grid_row(grid, label, arena_printf(arena, "none: %s", answer_text(view, "topic_obstacle")));
}

void view_print_description(const json_t *view, struct arena *arena)
{
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "View", answer_text(view, "name"));
    if (*answer_names(view, "reads", arena))
        grid_row(&grid, "Reads", answer_names(view, "reads", arena));
    if (*answer_names(view, "readers", arena))
        grid_row(&grid, "Read by", answer_names(view, "readers", arena));
    add_topic(view, "Topic", &grid, arena);
    if (*answer_text(view, "spark_obstacle"))
        grid_row(&grid, "Spark",
                 arena_printf(arena, "cannot read it, because of %s",
                              answer_text(view, "spark_obstacle")));
    grid_print(&grid);

    puts("\nColumns");
    grid = (struct grid){.layout = "ll", .indent = "  "};
    const json_t *columns = json_object_get(view, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++)
        grid_row(&grid, answer_text(json_array_get(columns, i), "name"),
                 answer_text(json_array_get(columns, i), "type"));
    grid_print(&grid);

    const char *dialect;
    const json_t *text;
    json_object_foreach(json_object_get(view, "texts"), dialect, text) {
        if (strcmp(dialect, "spark") == 0 && *answer_text(view, "spark_obstacle"))
            continue;
        putchar('\n');
        display_lines(arena_printf(arena, "SQL for %s", dialect), "");
        display_lines(json_string_value(text), "  ");
    }
}

static void print(json_t *answer, struct arena *arena)
{
    struct grid grid = {.layout = "ll", .indent = "  "};
    printf("%s: %s\n", answer_text(answer, "name"), answer_result(answer, arena));
    grid_row(&grid, "columns", answer_text(answer, "columns"));
    add_topic(answer, "topic", &grid, arena);
    if (*answer_text(answer, "spark_obstacle"))
        grid_row(&grid, "note",
                 arena_printf(
                     arena, "Spark cannot read it, because of %s. Give its text with --spark-sql.",
                     answer_text(answer, "spark_obstacle")));
    grid_print(&grid);
}

static bool put_script(const struct invocation *call, const char *option, const char *member,
                       json_t *body, struct error *err)
{
    struct buffer file = {0};
    const char *text = option_value(call, option);
    bool ok =
        !text || (script_read(text, &file, &text, err) && definition_put(body, member, text, err));
    buffer_free(&file);
    return ok;
}

static bool check_options(const struct invocation *call, struct error *err)
{
    static const char *const for_tables[] = {"refresh-interval", "set"};
    bool is_materialized = option_given(call, "materialized");
    for (size_t i = 0; !is_materialized && i < ARRAY_COUNT(for_tables); i++)
        if (option_given(call, for_tables[i]))
            return error_set(err, ERROR_INVALID, "--%s needs --materialized", for_tables[i]);
    if (is_materialized && option_given(call, "spark-sql"))
        return error_set(err, ERROR_INVALID,
                         "--spark-sql does not go with --materialized: that is a table");
    return option_given(call, "sql") || error_set(err, ERROR_INVALID, "a view needs --sql");
}

static enum exit_status run(const struct invocation *call)
{
    struct error err;
    if (!check_options(call, &err))
        return command_misuse(call, &err);
    if (option_given(call, "materialized"))
        return flow_command_run(call, "/api/v1/views", (const char *const[]){NULL}, json_object());
    json_t *body = json_pack("{sb sb}", "replace", option_given(call, "replace"), "dry_run",
                             option_given(call, "dry-run"));
    if (!put_script(call, "sql", "sql", body, &err) ||
        !put_script(call, "spark-sql", "spark_sql", body, &err)) {
        json_decref(body);
        return command_fail(call, &err);
    }
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/views/");
    client_escape(&path, call->operands[0]);
    enum exit_status status =
        remote_run_at(call, buffer_string(&path), &(struct remote_call){"PUT", NULL, body, print});
    buffer_free(&path);
    return status;
}

const struct command command_view = {
    .name = "view",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Give a query a name",
    .details =
        "It is stored as an Iceberg view, with a text for Spark too. `tarn tables`, `describe`\n"
        "and `drop` work on views as on tables.",
    .example = "tarn view web.german --sql \"SELECT * FROM web.clicks WHERE country = 'DE'\"\n"
               "tarn view web.pages --materialized --sql \"SELECT page, count(*) AS n FROM "
               "web.clicks GROUP BY ALL\"",
    .options =
        (const struct command_option[]){
            {"sql", "QUERY", "in DuckDB's SQL, or @FILE", false},
            {"spark-sql", "QUERY", "the same for Spark, in place of tarn's translation", false},
            {"materialized", NULL, "keep the result as a table, which queries then use", false},
            {"refresh-interval", "DURATION", "if that cannot be done incrementally; 1m by default",
             false},
            SET_OPTION,
            {"replace", NULL, "change a view that exists", false},
            {"dry-run", NULL, "only check it, and show its columns", false},
            {0},
        },
    .run = run,
};
