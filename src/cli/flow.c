#include "cli/flow.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cli/display.h"
#include "cli/script.h"
#include "flows/definition.h"
#include "scheduler/scheduler.h"

static const char *describe_target(const json_t *target, bool is_dry_run, struct arena *arena)
{
    const char *result = answer_text(target, "result");
    const char *added = answer_names(target, "added", arena);
    if (strcmp(result, "unchanged") == 0)
        return answer_text(target, "table");
    return arena_printf(arena, "%s, %s%s%s%s", answer_text(target, "table"),
                        is_dry_run ? "which would be " : "", result, *added ? " to add " : "",
                        added);
}

/* Either could otherwise pass for rows that are missing, or there twice. */
static void tell_of_earlier_rows(const json_t *answer)
{
    const char *result = answer_text(answer, "result");
    const json_t *target = json_array_get(json_object_get(answer, "targets"), 0);
    if (!target || strcmp(answer_text(answer, "kind"), FLOW_VIEW) == 0)
        return;
    if (strcmp(result, "replaced") == 0)
        printf("It does not read again what it has read. For that: tarn jobs rerun %s\n",
               answer_text(answer, "name"));
    else if (strcmp(result, "created") == 0 && json_is_true(json_object_get(target, "had_rows")))
        printf("%s has rows already. They stay, and the job adds its own.\n",
               answer_text(target, "table"));
}

void flow_print_result(json_t *answer, struct arena *arena)
{
    bool is_dry_run = json_is_true(json_object_get(answer, "dry_run"));
    printf("%s: %s%s%s\n", answer_text(answer, "name"), is_dry_run ? "would be " : "",
           answer_text(answer, "result"), is_dry_run ? "; nothing was changed" : "");
    struct grid grid = {.layout = "ll", .indent = "  "};
    if (*answer_text(answer, "mode"))
        grid_row(&grid, "Works", answer_text(answer, "mode"));
    size_t index;
    json_t *target;
    json_array_foreach(json_object_get(answer, "targets"), index, target) {
        grid_row(&grid, "Writes", describe_target(target, is_dry_run, arena));
        if (is_dry_run && *answer_text(target, "columns"))
            grid_row(&grid, "Columns", answer_text(target, "columns"));
        if (*answer_text(target, "key"))
            grid_row(&grid, "Key", answer_text(target, "key"));
    }
    grid_print(&grid);
    tell_of_earlier_rows(answer);
}

static bool put_option(const struct given_option *given, json_t *body, struct error *err)
{
    char member[64];
    snprintf(member, sizeof member, "%s", given->option->name);
    for (char *dash = member; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (json_object_get(body, member) || given->option->repeats)
        return true;
    if (!given->option->value)
        return json_object_set_new(body, member, json_true()) == 0;
    struct buffer file = {0};
    const char *text = given->value;
    bool ok = (strcmp(member, "sql") != 0 || script_read(given->value, &file, &text, err)) &&
              definition_put(body, member, text, err);
    buffer_free(&file);
    return ok;
}

static bool fill_body(const struct invocation *call, const char *const *needed, json_t *body,
                      struct error *err)
{
    TRY(job_check_name(call->operands[0], err));
    for (; *needed; needed++)
        if (!option_given(call, *needed))
            return error_set(err, ERROR_INVALID, "a %s needs --%s", call->command->name, *needed);
    for (size_t i = 0; i < call->option_count; i++) {
        TRY(put_option(&call->options[i], body, err));
        if (strcmp(call->options[i].option->name, "set") != 0 || json_object_get(body, "settings"))
            continue;
        json_object_set_new(body, "settings", json_object());
        TRY(option_pairs(call, "set", json_object_get(body, "settings"), err));
    }
    return true;
}

enum exit_status flow_command_run(const struct invocation *call, const char *path,
                                  const char *const *needed, json_t *body)
{
    struct error err;
    if (!fill_body(call, needed, body, &err)) {
        json_decref(body);
        return err.code == ERROR_INVALID ? command_misuse(call, &err) : command_fail(call, &err);
    }
    char *whole = mem_printf("%s/%s", path, call->operands[0]);
    enum exit_status status =
        remote_run_at(call, whole, &(struct remote_call){"PUT", NULL, body, flow_print_result});
    free(whole);
    return status;
}
