#include "cli/cdc_verify.h"

#include <stdlib.h>

#include "cli/definition.h"
#include "cli/display.h"
#include "scheduler/scheduler.h"

static void print(json_t *answer, struct arena *arena)
{
    struct grid grid = {.layout = "llrrrrr"};
    struct grid notes = {.layout = "ll"};
    grid_row(&grid, "TABLE", "RESULT", "SOURCE ROWS", "MISSING", "EXTRA", "DIFFERENT", "CHANGING");
    size_t index, number;
    json_t *item, *example;
    json_array_foreach(json_object_get(answer, "tables"), index, item) {
        static const char *const members[] = {"source_rows", "missing", "extra", "different",
                                              "changing"};
        const char *counts[ARRAY_COUNT(members)];
        for (size_t i = 0; i < ARRAY_COUNT(members); i++)
            counts[i] = json_object_get(item, members[i])
                            ? display_count(arena, answer_integer(item, members[i]))
                            : "";
        grid_row(&grid, answer_text(item, "table"), answer_text(item, "result"), counts[0],
                 counts[1], counts[2], counts[3], counts[4]);
        json_array_foreach(json_object_get(item, "examples"), number, example)
            grid_row(&notes, answer_text(item, "table"),
                     arena_printf(arena, "%s: %s", answer_text(example, "verdict"),
                                  answer_text(example, "key")));
    }
    json_array_foreach(json_object_get(answer, "obstacles"), index, item) {
        grid_row(&notes, answer_text(item, "table"), answer_text(item, "message"));
        if (*answer_text(item, "hint"))
            grid_row(&notes, "", answer_text(item, "hint"));
    }
    grid_print(&grid);
    grid_print(&notes);
}

static bool check_usage(const struct invocation *call, struct error *err)
{
    size_t own_count = (size_t)option_given(call, "verify") + option_given(call, "repair");
    for (size_t i = 0; option_value_at(call, "tables", i); i++)
        own_count++;
    if (option_given(call, "verify") && call->operand_count == 1 && call->option_count == own_count)
        return job_check_name(call->operands[0], err);
    return error_set(err, ERROR_INVALID,
                     "--verify goes with the job's name alone, and perhaps --tables and --repair");
}

enum exit_status cdc_run_verify(const struct invocation *call)
{
    json_t *body = json_pack("{s:b}", "repair", option_given(call, "repair"));
    struct error err;
    if (!check_usage(call, &err) || !definition_put_list(call, "tables", ",", body, &err)) {
        json_decref(body);
        return command_misuse(call, &err);
    }
    char *path = mem_printf("/api/v1/cdc/%s/verify", call->operands[0]);
    enum exit_status status =
        remote_run_at(call, path, &(struct remote_call){"POST", NULL, body, print});
    free(path);
    return status;
}
