#include "cli/sql_into.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/definition.h"
#include "cli/display.h"
#include "cli/remote.h"

static const char *const overwrites[] = {"partitions", "all", NULL};

bool sql_into_check(const struct invocation *call, struct error *err)
{
    static const char *const with[] = {"overwrite", "dry-run"};
    static const char *const without[] = {"output", "explain", "verbatim"};
    const char *topic = option_value(call, "into");
    for (size_t i = 0; !topic && i < ARRAY_COUNT(with); i++)
        if (option_given(call, with[i]))
            return error_set(err, ERROR_INVALID, "--%s needs --into", with[i]);
    for (size_t i = 0; topic && i < ARRAY_COUNT(without); i++)
        if (option_given(call, without[i]))
            return error_set(err, ERROR_INVALID, "--into does not go with --%s", without[i]);
    if (topic && !*topic)
        return error_set(err, ERROR_INVALID, "--into is empty");
    int choice = 0;
    return option_choice(call, "overwrite", overwrites, &choice, err);
}

static void print(json_t *answer, struct arena *arena)
{
    const char *name = answer_text(answer, "name");
    const char *mode = answer_text(answer, "mode");
    bool is_written = strcmp(answer_text(answer, "result"), "written") == 0;
    int64_t rows = answer_integer(answer, "rows");
    int64_t replaced = answer_integer(answer, "replaced_rows");
    bool is_new = json_is_true(json_object_get(answer, "is_new"));
    printf("%s: %s %s", name, is_written ? "wrote" : "would write",
           display_amount(arena, rows, "row"));
    if (is_new)
        printf(" to a new table");
    else if (strcmp(mode, "merge") == 0)
        printf(", merged by key");
    else if (strcmp(mode, "append") != 0)
        printf(" in place of %s", display_count(arena, replaced));
    if (strcmp(mode, "overwrite_partitions") == 0)
        printf(", in %s",
               display_amount(arena, answer_integer(answer, "replaced_partitions"), "partition"));
    putchar('\n');
    const char *columns = answer_names(answer, "added_columns", arena);
    if (*columns)
        printf("  new columns: %s\n", columns);
    if (answer_integer(answer, "previous_id") && rows + replaced > 0)
        printf("  to undo this: tarn rollback %s --to %" PRId64 "\n", name,
               answer_integer(answer, "previous_id"));
}

static bool fill_body(const struct invocation *call, const char *query, json_t *body,
                      struct error *err)
{
    int choice = -1;
    TRY(option_choice(call, "overwrite", overwrites, &choice, err));
    TRY(choice < 0 || definition_put(body, "overwrite", overwrites[choice], err));
    TRY(!option_given(call, "at") || definition_put(body, "at", option_value(call, "at"), err));
    TRY(!option_given(call, "tag") || definition_put(body, "tag", option_value(call, "tag"), err));
    return definition_put(body, "query", query, err);
}

enum exit_status sql_into_run(const struct invocation *call, const char *query)
{
    json_t *body = json_pack("{s:b}", "dry_run", option_given(call, "dry-run"));
    struct invocation for_table = *call;
    for_table.operands = (const char *[]){option_value(call, "into")};
    for_table.operand_count = 1;
    struct error err;
    if (fill_body(call, query, body, &err))
        return remote_run(&for_table, &(struct remote_call){"POST", "/into", body, print});
    json_decref(body);
    return command_misuse(call, &err);
}
