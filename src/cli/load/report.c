#include "cli/load/report.h"

#include <stdio.h>

#include "cli/display.h"
#include "cli/remote.h"

/* The counters in the member `name` that grew, and by how much. */
static json_t *count_growth(json_t *before, json_t *after, const char *name)
{
    json_t *growth = json_object();
    const char *key;
    json_t *count;
    json_object_foreach(json_object_get(after, name), key, count) {
        int64_t more =
            json_integer_value(count) - answer_integer(json_object_get(before, name), key);
        if (more > 0)
            json_object_set_new(growth, key, json_integer(more));
    }
    return growth;
}

json_t *report_make(const char *topic, const struct input *inputs, size_t count, json_t *before,
                    json_t *after, bool is_repeated, struct plan *plan)
{
    json_t *files = json_array();
    json_int_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        const struct input *input = &inputs[i];
        struct buffer name = {0};
        plan->file = input->source.name;
        if (input->delivery.stored == 0)
            plan_note(plan, "it has no rows");
        if (input->delivery.divided > 0)
            plan_note(plan, "%s over %d MiB went in pieces, each a row",
                      display_amount(&plan->arena, input->delivery.divided, "record"),
                      REQUEST_BYTES_MAX >> 20);
        display_escape(bytes_of(input->source.name), &name);
        json_array_append_new(files, json_pack("{s:s,s:s,s:I}", "name", buffer_string(&name),
                                               "format", input->format->name, "rows",
                                               (json_int_t)input->delivery.stored));
        rows += input->delivery.stored;
        buffer_free(&name);
    }
    if (answer_is_plain(after))
        json_array_append_new(plan->notes,
                              json_string("this is a plain stream, so the rows are "
                                          "records that last as long as its retention"));
    json_int_t raw_rows =
        after ? answer_integer(after, "raw_rows") - answer_integer(before, "raw_rows") : 0;
    bool is_counted = rows == 0 || json_is_true(json_object_get(after, "caught_up"));
    return json_pack("{s:s,s:I,s:o,s:I,s:o,s:b,s:o,s:O,s:b}", "name", topic, "rows", rows,
                     "rescued", count_growth(before, after, "rescued"), "raw_rows", raw_rows,
                     "dead_letters", count_growth(before, after, "dead_letters"), "caught_up",
                     is_counted, "files", files, "notes", plan->notes, "repeated", is_repeated);
}

static void print_counts(json_t *report, const char *member, const char *noun, const char *where,
                         struct arena *arena)
{
    int64_t total = answer_total(report, member);
    struct grid grid = {.layout = "lr", .indent = "  "};
    const char *name;
    json_t *count;
    if (total == 0)
        return;
    printf("%s, kept in %s:\n", display_amount(arena, total, noun), where);
    json_object_foreach(json_object_get(report, member), name, count)
        grid_row(&grid, name, display_count(arena, json_integer_value(count)));
    grid_print(&grid);
}

void report_print(json_t *report, struct arena *arena)
{
    const char *topic = answer_text(report, "name");
    json_t *files = json_object_get(report, "files");
    int64_t raw_rows = answer_integer(report, "raw_rows");
    size_t index;
    json_t *item;
    if (json_is_true(json_object_get(report, "repeated"))) {
        printf("%s: a load with this id is already there, so nothing was loaded\n", topic);
        return;
    }
    printf("%s: loaded %s from %s\n", topic,
           display_amount(arena, answer_integer(report, "rows"), "row"),
           json_array_size(files) == 1
               ? answer_text(json_array_get(files, 0), "name")
               : display_amount(arena, (int64_t)json_array_size(files), "file"));
    print_counts(report, "rescued", "rescued value", "_rescued", arena);
    if (raw_rows > 0)
        printf("%s kept whole in _raw\n", display_amount(arena, raw_rows, "row"));
    print_counts(report, "dead_letters", "dead letter",
                 arena_printf(arena, "%s__dead_letters", topic), arena);
    json_array_foreach(json_object_get(report, "notes"), index, item)
        printf("Note: %s\n", json_string_value(item));
    if (!json_is_true(json_object_get(report, "caught_up")))
        printf("Note: the rows are stored, but the table has yet to count their rescues: see "
               "`tarn describe %s`.\n",
               topic);
}
