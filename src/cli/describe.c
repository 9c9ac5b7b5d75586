#include <inttypes.h>
#include <stdio.h>

#include "catalog/descriptor.h"
#include "catalog/kept.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/readiness.h"
#include "cli/view.h"

static const char *setting_member(const json_t *table, const char *name, const char *member)
{
    return answer_text(json_object_get(json_object_get(table, "settings"), name), member);
}

static const char *partitioning(const json_t *table, struct arena *arena)
{
    const char *in_effect = answer_text(table, "partition_by");
    const char *wanted = setting_member(table, "tarn.partition-by", "value");
    if (in_effect[0] || !wanted[0] || json_is_object(json_object_get(table, "warning")))
        return in_effect[0] ? in_effect : "none";
    return arena_printf(arena, "%s, once its columns are committed", wanted);
}

static const char *history(const json_t *table, struct arena *arena)
{
    const json_t *snapshot = json_object_get(table, "snapshot");
    if (!json_is_object(snapshot))
        return "none";
    return arena_printf(arena, "%s; the last is %" PRId64 ", from %s",
                        display_count(arena, answer_integer(table, "snapshots")),
                        answer_integer(snapshot, "id"),
                        display_time(arena, answer_integer(snapshot, "timestamp_ms")));
}

static double answer_real(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static const char *spread_of_sizes(const json_t *spread, struct arena *arena)
{
    return arena_printf(arena, "median %s, from %s to %s",
                        display_size(arena, answer_integer(spread, "median")),
                        display_size(arena, answer_integer(spread, "min")),
                        display_size(arena, answer_integer(spread, "max")));
}

static void add_files(struct grid *grid, const json_t *table, struct arena *arena)
{
    const json_t *sizes = json_object_get(table, "file_bytes");
    int64_t measured = answer_integer(table, "files_measured");
    if (!json_is_object(sizes))
        return;
    grid_row(
        grid, "File sizes",
        arena_printf(arena, "%s%s", spread_of_sizes(sizes, arena),
                     measured < answer_integer(table, "files")
                         ? arena_printf(arena, " (of the first %s)", display_count(arena, measured))
                         : ""));
    grid_row(
        grid, "Delete ratio",
        arena_printf(arena, "%.1f%% of the stored rows", 100 * answer_real(table, "delete_ratio")));
}

static void add_partitions(struct grid *grid, const json_t *sizes, struct arena *arena)
{
    if (!json_is_object(sizes))
        return;
    grid_row(grid, "Partitions",
             arena_printf(arena, "%s; %s", display_count(arena, answer_integer(sizes, "count")),
                          spread_of_sizes(json_object_get(sizes, "bytes"), arena)));
    grid_row(grid, "Skew",
             arena_printf(arena, "the largest, %s, has %.1f times the median's rows",
                          answer_text(sizes, "largest"), answer_real(sizes, "skew")));
}

static void add_job(struct grid *grid, const char *label, const json_t *job, struct arena *arena)
{
    if (!json_is_object(job))
        return;
    const char *task = answer_text(job, "task");
    const json_t *work = json_object_get(job, "last_work");
    const json_t *error = json_object_get(job, "last_error");
    grid_row(grid, label,
             arena_printf(arena, "%s%s%s", answer_text(job, "state"), *task ? ": " : "", task));
    if (json_is_object(work))
        grid_row(grid, "",
                 arena_printf(arena, "last work: %s, %s", answer_text(work, "task"),
                              answer_text(work, "summary")));
    if (json_is_object(error))
        grid_row(grid, "", arena_printf(arena, "last error: %s", answer_text(error, "message")));
}

static void add_view(struct grid *grid, const json_t *job, struct arena *arena)
{
    const json_t *plan = json_object_get(json_object_get(job, "details"), "plan");
    if (!plan)
        return;
    grid_row(
        grid, "View",
        arena_printf(arena, "%s, kept %s", answer_text(job, "name"), answer_text(plan, "mode")));
    add_job(grid, "", job, arena);
}

static void add_trouble(struct grid *grid, const char *label, const json_t *trouble)
{
    if (json_is_object(trouble))
        grid_row(grid, label, answer_text(trouble, "message"));
    if (answer_text(trouble, "hint")[0])
        grid_row(grid, "", answer_text(trouble, "hint"));
}

static void print_summary(const json_t *table, struct arena *arena)
{
    int64_t raw_rows = answer_integer(table, "raw_rows");
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "Topic", answer_text(table, "name"));
    grid_row(
        &grid, "Table",
        arena_printf(arena, "%s.%s", answer_text(table, "namespace"), answer_text(table, "table")));
    add_view(&grid, json_object_get(table, "kept_by"), arena);
    const char *key = answer_key(table, arena);
    if (json_is_array(json_object_get(table, "key")))
        grid_row(&grid, "Key", key[0] ? key : "none yet: it comes with the first records");
    if (answer_text(table, "changelog")[0])
        grid_row(&grid, "Changelog", answer_text(table, "changelog"));
    grid_row(&grid, "Rows", display_count(arena, answer_integer(table, "rows")));
    if (raw_rows > 0)
        grid_row(&grid, "Kept in _raw", display_amount(arena, raw_rows, "row"));
    grid_row(&grid, "Committed", answer_contents(table, arena));
    add_files(&grid, table, arena);
    grid_row(&grid, "Lag", display_duration(arena, answer_integer(table, "lag_ms")));
    if (json_is_object(json_object_get(table, "error")))
        grid_row(&grid, "Commit lag",
                 display_duration(arena, answer_integer(table, "commit_lag_ms")));
    readiness_add_rows(&grid, table, arena);
    grid_row(&grid, "Snapshots", history(table, arena));
    grid_row(&grid, "Partitioning", partitioning(table, arena));
    add_partitions(&grid, json_object_get(table, "partition_sizes"), arena);
    if (answer_integer(table, "held_ms") > 0)
        grid_row(&grid, "Hold",
                 arena_printf(arena, "no commits for another %s; tarn flush ends it",
                              display_duration(arena, answer_integer(table, "held_ms"))));
    add_job(&grid, "Maintenance", json_object_get(table, "maintenance"), arena);
    add_job(&grid, "Publishing", json_object_get(table, "publishing"), arena);
    grid_row(&grid, "Location", answer_text(table, "location"));
    add_trouble(&grid, "Error", json_object_get(table, "error"));
    add_trouble(&grid, "Warning", json_object_get(table, "warning"));
    grid_print(&grid);
}

static void print_section(const char *title, struct grid *grid)
{
    if (grid->cell_count == 0)
        return;
    printf("\n%s\n", title);
    grid->indent = "  ";
    grid_print(grid);
}

static void print_columns(const json_t *table)
{
    struct grid grid = {.layout = "lll"};
    size_t index;
    json_t *column;
    json_array_foreach(json_object_get(table, "columns"), index, column)
        grid_row(&grid, answer_text(column, "name"), answer_text(column, "type"),
                 json_is_true(json_object_get(column, "committed")) ? "" : "(not yet committed)");
    if (grid.cell_count == 0)
        grid_row(&grid, "none yet: they come with the first records", "", "");
    print_section("Columns", &grid);
}

static void print_settings(const json_t *table)
{
    struct grid grid = {.layout = "lll"};
    const char *name;
    json_t *setting;
    json_object_foreach(json_object_get(table, "settings"), name, setting) {
        const char *source = answer_text(setting, "source");
        bool is_readable = !setting_is_kept(name) && strcmp(name, SETTING_DESCRIPTOR) != 0;
        if (strcmp(source, "default") != 0 && is_readable)
            grid_row(&grid, name, answer_text(setting, "value"),
                     strcmp(source, "node") == 0        ? "(the node's default)"
                     : strcmp(source, "namespace") == 0 ? "(from its namespace)"
                                                        : "");
    }
    print_section("Settings", &grid);
}

static void print_offsets(const json_t *table, struct arena *arena)
{
    struct grid grid = {.layout = "rrrl"};
    size_t index;
    json_t *partition;
    grid_row(&grid, "partition", "start", "end", "");
    json_array_foreach(json_object_get(table, "offsets"), index, partition) {
        const char *note = "";
        if (json_object_get(partition, "open_from"))
            note = arena_printf(arena, "(a transaction is open from %s)",
                                display_count(arena, answer_integer(partition, "open_from")));
        grid_row(&grid, arena_printf(arena, "%" PRId64, answer_integer(partition, "partition")),
                 display_count(arena, answer_integer(partition, "start")),
                 display_count(arena, answer_integer(partition, "end")), note);
    }
    print_section("Kafka offsets", &grid);
}

static void print_counts(const char *title, json_t *counts, struct arena *arena)
{
    struct grid grid = {.layout = "lr"};
    const char *name;
    json_t *count;
    json_object_foreach(counts, name, count)
        grid_row(&grid, name, display_count(arena, json_integer_value(count)));
    print_section(title, &grid);
}

static void print_advice(const json_t *table, struct arena *arena)
{
    struct grid grid = {.layout = "ll"};
    size_t index;
    json_t *advice;
    json_array_foreach(json_object_get(table, "advice"), index, advice) {
        grid_row(&grid, "-", answer_text(advice, "message"));
        if (answer_text(advice, "command")[0])
            grid_row(&grid, "", arena_printf(arena, "  %s", answer_text(advice, "command")));
    }
    print_section("Advice", &grid);
}

static void print_notes(const json_t *table)
{
    if (json_is_true(json_object_get(table, "rows_estimated")))
        puts("\nNote: the rows are an estimate, since no worker could read the delete files in "
             "time.");
    if (json_is_true(json_object_get(table, "rebuilding_index")))
        puts("\nNote: the key index is being rebuilt. Records wait in the journal meanwhile.");
    if (!json_is_true(json_object_get(table, "caught_up")))
        puts("\nNote: the table's writer is behind, so the counts leave out the newest records.");
}

static void print_plain(json_t *stream, struct arena *arena)
{
    bool is_compacted = strcmp(setting_member(stream, "cleanup.policy", "value"), "compact") == 0;
    struct grid grid = {.layout = "ll"};
    grid_row(&grid, "Topic", answer_text(stream, "name"));
    grid_row(&grid, "Table", "none: this is a plain stream");
    grid_row(&grid, "Records", display_count(arena, answer_integer(stream, "records")));
    grid_row(&grid, "Kept",
             is_compacted ? "for ever, and every value of a key"
                          : "as retention.ms and retention.bytes say, and then deleted");
    add_trouble(&grid, "Warning", json_object_get(stream, "warning"));
    grid_print(&grid);
    print_settings(stream);
    print_offsets(stream, arena);
}

static void print(json_t *table, struct arena *arena)
{
    if (strcmp(answer_text(table, "kind"), "view") == 0) {
        view_print_description(table, arena);
        return;
    }
    if (answer_is_plain(table)) {
        print_plain(table, arena);
        return;
    }
    print_summary(table, arena);
    print_columns(table);
    print_settings(table);
    print_offsets(table, arena);
    print_counts("Rescued values, by column (see _rescued)", json_object_get(table, "rescued"),
                 arena);
    print_counts(arena_printf(arena, "Dead letters, by reason (see %s__dead_letters)",
                              answer_text(table, "name")),
                 json_object_get(table, "dead_letters"), arena);
    print_advice(table, arena);
    print_notes(table);
}

static enum exit_status run(const struct invocation *call)
{
    return remote_run(call, &(struct remote_call){"GET", "", NULL, print});
}

const struct command command_describe = {
    .name = "describe",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Show a table's columns, settings, size and health, and what to change",
    .details = "Settings at their defaults are shown only with --json.",
    .example = "tarn describe web.clicks",
    .run = run,
};
