#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/flow.h"
#include "cli/script.h"
#include "scheduler/scheduler.h"

static void print_release(json_t *answer, struct arena *arena)
{
    const json_t *ms = json_object_get(answer, "released_ms");
    printf("%s: released%s%s\n", answer_text(answer, "name"),
           json_is_integer(ms) ? " all before " : "",
           json_is_integer(ms) ? display_time(arena, json_integer_value(ms)) : "");
}

static enum exit_status release(const struct invocation *call)
{
    struct error err;
    bool ok = job_check_name(call->operands[0], &err);
    for (const struct command_option *at = call->command->options; ok && at->name; at++)
        if (strcmp(at->name, "release") != 0 && option_given(call, at->name))
            ok = error_set(&err, ERROR_INVALID, "--release does not go with --%s", at->name);
    if (!ok)
        return command_misuse(call, &err);
    char *path = mem_printf("/api/v1/checks/%s/release", call->operands[0]);
    enum exit_status status =
        remote_run_at(call, path, &(struct remote_call){"POST", NULL, NULL, print_release});
    free(path);
    return status;
}

/* From a file, so that it need not be on a command line. */
static bool put_webhook(const char *given, json_t *body, struct error *err)
{
    struct buffer file = {0};
    const char *text = given;
    bool ok = script_read(given, &file, &text, err);
    char *url = ok ? mem_copy(text, strcspn(text, "\r\n")) : NULL;
    ok = ok && definition_put(body, "webhook", url, err);
    if (given[0] != '@') /* It lies in the process's title. */
        memset((char *)given, '*', strlen(given));
    free(url);
    buffer_free(&file);
    return ok;
}

static enum exit_status run(const struct invocation *call)
{
    if (option_given(call, "release"))
        return release(call);
    const char *webhook = option_value(call, "webhook");
    json_t *body = json_object();
    struct error err;
    if (webhook && !put_webhook(webhook, body, &err)) {
        json_decref(body);
        return command_fail(call, &err);
    }
    return flow_command_run(call, "/api/v1/checks", (const char *const[]){"on", "sql", NULL}, body);
}

static const struct command_option options[] = {
    {"on", "TOPIC", "the table to check", false},
    {"sql", "QUERY", "a SELECT that gives rows only when something is wrong, or @FILE", false},
    {"each", "UNIT", "batch, which is the default; or partition, once it is complete", false},
    {"hold", NULL, "keep the table, and the layers after it, from being ready meanwhile", false},
    {"webhook", "URL", "to POST each failure to, as JSON; or @FILE", false},
    FLOW_SINCE_OPTION,
    FLOW_OPTIONS,
    {"release", NULL, "accept what the check has found, and let the table be ready", false},
    {0},
};

const struct command command_check = {
    .name = "check",
    .operands = "NAME",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Look for bad rows in each batch or partition of a table",
    .details = "The query sees one batch or one time partition under the table's name, and fails\n"
               "if it gives any row. `tarn jobs show NAME` has what it found.",
    .example = "tarn check prices --on shop.orders --sql 'FROM shop.orders WHERE amount < 0'\n"
               "tarn check busy --on web.clicks --each partition --hold \\\n"
               "  --sql 'SELECT count(*) FROM web.clicks HAVING count(*) < 1000'\n"
               "tarn check busy --release",
    .options = options,
    .run = run,
};
