#include <stdio.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/script.h"
#include "client/client.h"
#include "sql/text.h"

#define MACROS "/api/v1/macros"

/* As a script that defines them again, but for their order. */
static void print_list(json_t *answer, struct arena *arena)
{
    const json_t *macros = json_object_get(answer, "macros");
    if (json_array_size(macros) == 0)
        puts("No macros yet. Define one with `tarn macro --sql`.");
    for (size_t i = 0; i < json_array_size(macros); i++)
        display_lines(
            arena_printf(arena, "CREATE MACRO %s;", answer_text(json_array_get(macros, i), "sql")),
            "");
}

static void print_result(json_t *answer, struct arena *arena)
{
    printf("%s: %s\n", answer_text(answer, "name"), answer_result(answer, arena));
    if (strcmp(answer_text(answer, "result"), "replaced") == 0)
        puts("  Views and jobs keep the old body until they are defined again with --replace.");
}

static enum exit_status define_one(const struct invocation *call, const char *statement)
{
    json_t *body = json_pack("{sb sb}", "replace", option_given(call, "replace"), "dry_run",
                             option_given(call, "dry-run"));
    struct error err;
    if (definition_put(body, "sql", statement, &err))
        return remote_run_at(call, MACROS, &(struct remote_call){"POST", NULL, body, print_result});
    json_decref(body);
    return command_misuse(call, &err);
}

static enum exit_status define(const struct invocation *call)
{
    struct buffer script = {0};
    struct arena arena = {0};
    struct error err;
    enum exit_status status = EXIT_OK;
    const char *at = NULL;
    if (!script_read(option_value(call, "sql"), &script, &at, &err))
        status = command_fail(call, &err);
    for (bool is_first = true; status == EXIT_OK && (is_first || *text_skip_blank(at));
         is_first = false) {
        const char *end = text_statement_end(at);
        status = define_one(call, arena_copy(&arena, at, (size_t)(end - at)));
        at = *end ? end + 1 : end;
    }
    arena_free(&arena);
    buffer_free(&script);
    return status;
}

static enum exit_status drop(const struct invocation *call)
{
    struct buffer path = {0};
    buffer_text(&path, MACROS "/");
    client_escape(&path, option_value(call, "drop"));
    buffer_text(&path, option_given(call, "dry-run") ? "?dry_run=true" : "");
    enum exit_status status = remote_run_at(
        call, buffer_string(&path), &(struct remote_call){"DELETE", NULL, NULL, print_result});
    buffer_free(&path);
    return status;
}

static enum exit_status run(const struct invocation *call)
{
    bool defines = option_given(call, "sql");
    bool drops = option_given(call, "drop");
    struct error err;
    if (defines && drops)
        error_format(&err, ERROR_INVALID, "--sql does not go with --drop");
    else if (!defines && option_given(call, "replace"))
        error_format(&err, ERROR_INVALID, "--replace needs --sql");
    else if (defines || drops)
        return defines ? define(call) : drop(call);
    else
        return remote_run_at(call, MACROS, &(struct remote_call){"GET", NULL, NULL, print_list});
    return command_misuse(call, &err);
}

const struct command command_macro = {
    .name = "macro",
    .summary = "Keep SQL macros for queries, views and jobs",
    .details = "With no option it lists them.",
    .example = "tarn macro --sql \"CREATE MACRO net(price, tax := 0.2) AS price / (1 + tax)\"\n"
               "tarn macro --drop net",
    .options =
        (const struct command_option[]){
            {"sql", "STATEMENTS", "one or more CREATE MACRO, or @FILE", false},
            {"replace", NULL, "change those that exist", false},
            {"drop", "NAME", "remove one", false},
            {"dry-run", NULL, "only check", false},
            {0},
        },
    .run = run,
};
