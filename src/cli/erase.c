#include "cli/erase.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "client/client.h"
#include "erasure/erasures.h"

enum { POLL_MS = 100 };

static const char *format_found(const json_t *found, struct arena *arena)
{
    static const char *const counts[][2] = {
        {"rows", "row"},       {"versions", "past row"},        {"records", "record"},
        {"changes", "change"}, {"dead_letters", "dead letter"},
    };
    const char *text = "";
    for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
        if (i == 0 || answer_integer(found, counts[i][0]) > 0)
            text = arena_printf(
                arena, "%s%s%s", text, i ? ", " : "",
                display_amount(arena, answer_integer(found, counts[i][0]), counts[i][1]));
    return text;
}

static void add_findings(const json_t *report, struct grid *grid, struct arena *arena)
{
    const json_t *found = json_object_get(report, "found");
    grid_row(grid, "Found", format_found(found, arena));
    grid_row(grid, "Rewrites", display_amount(arena, answer_integer(found, "files"), "data file"));
    if (answer_integer(found, "kept_keys") > 0)
        grid_row(grid, "Kept",
                 arena_printf(arena, "the current row of %s, which only matched earlier",
                              display_amount(arena, answer_integer(found, "kept_keys"), "key")));
    size_t index;
    const json_t *item;
    json_array_foreach(json_object_get(report, "unreached"), index, item) {
        grid_row(grid, "Not reached", answer_text(item, "what"));
        grid_row(grid, "", arena_printf(arena, "  %s", answer_text(item, "remedy")));
    }
}

static bool is_done(const json_t *details)
{
    return json_is_true(json_object_get(details, "done"));
}

static const char *format_stage(const json_t *details, struct arena *arena)
{
    if (is_done(details))
        return arena_printf(arena, "the last copy within reach was gone at %s",
                            display_time(arena, answer_integer(details, "finished_ms")));
    if (*answer_text(details, "waits_for"))
        return arena_printf(arena, "waits for %s", answer_text(details, "waits_for"));
    return answer_text(details, "stage");
}

void erasure_add_rows(const json_t *details, struct grid *grid, struct arena *arena)
{
    if (!json_object_get(details, "unreached"))
        return;
    grid_row(grid, "Stage", format_stage(details, arena));
    if (answer_integer(details, "wait_ms") > 1)
        grid_row(grid, "",
                 arena_printf(arena, "for %s more",
                              display_duration(arena, answer_integer(details, "wait_ms"))));
    add_findings(details, grid, arena);
}

static void print_report(const char *table, const char *headline, const json_t *report,
                         struct arena *arena)
{
    struct grid grid = {.layout = "ll", .indent = "  "};
    printf("%s: %s\n", table, headline);
    add_findings(report, &grid, arena);
    grid_print(&grid);
}

/* Says what the job is doing, unless that is what `said` has. */
static void tell(const json_t *job, struct buffer *said)
{
    struct arena arena = {0};
    const json_t *details = json_object_get(job, "details");
    const char *state = answer_text(job, "state");
    const char *news = strcmp(state, "paused") == 0 ? state : format_stage(details, &arena);
    if (strcmp(state, "failing") == 0)
        news = arena_printf(&arena, "fails, and tries again: %s",
                            answer_text(json_object_get(job, "last_error"), "message"));
    if (!is_done(details) && strcmp(news, buffer_string(said)) != 0) {
        int64_t wait_ms = answer_integer(details, "wait_ms");
        fprintf(stderr, "%s: %s%s\n", answer_text(job, "name"), news,
                wait_ms > 1 ? arena_printf(&arena, " (%s)", display_duration(&arena, wait_ms))
                            : "");
        said->size = 0;
        buffer_text(said, news);
    }
    arena_free(&arena);
}

static bool await_job(const struct invocation *call, struct client *client, const char *name,
                      json_t **job, struct error *err)
{
    struct buffer path = {0};
    struct buffer said = {0};
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, name);
    bool ok = true;
    while (ok && !is_done(json_object_get(*job, "details"))) {
        usleep(POLL_MS * 1000);
        json_decref(*job);
        *job = NULL;
        ok = client_call(client, "GET", buffer_string(&path), NULL, job, err);
        if (ok && !call->json)
            tell(*job, &said);
    }
    if (!ok && err->code == ERROR_UNAVAILABLE)
        error_format_hint(err, "The job goes on with its node: see `tarn jobs show %s`.", name);
    buffer_free(&said);
    buffer_free(&path);
    return ok;
}

static bool follow(const struct invocation *call, struct client *client, json_t *answer,
                   struct error *err)
{
    const char *table = answer_text(answer, "name");
    const char *name = answer_text(answer, "job");
    bool waits = *name && !option_given(call, "no-wait");
    json_t *job = NULL;
    struct arena arena = {0};
    bool ok = !waits || await_job(call, client, name, &job, err);
    json_t *details = json_object_get(job, "details");
    if (ok && call->json) {
        json_object_update(answer, details);
        command_print_json(answer);
    } else if (ok && waits) {
        print_report(table, arena_printf(&arena, "erased; %s", format_stage(details, &arena)),
                     details, &arena);
    } else if (ok && *name) {
        printf("%s: erasing; `tarn jobs show %s` says when the last copy is gone\n", table, name);
    } else if (ok) {
        print_report(table, "would erase these, and keep every snapshot for the other rows", answer,
                     &arena);
    }
    json_decref(job);
    arena_free(&arena);
    return ok;
}

static bool read_body(const struct invocation *call, json_t **out, struct error *err)
{
    const char *where = option_value(call, "where");
    struct buffer text = {0};
    if (!where)
        return error_set(err, ERROR_INVALID, "say which rows to erase, with --where");
    bool ok = true;
    if (*where == '@')
        ok = io_read_file(io_system(), where + 1, ERASURE_CONDITION_BYTES_MAX, &text, err);
    else
        buffer_text(&text, where);
    *out = ok ? json_pack("{s:s, s:b}", "where", buffer_string(&text), "dry_run",
                          option_given(call, "dry-run"))
              : NULL;
    buffer_free(&text);
    return *out || (ok && error_set(err, ERROR_INVALID, "the condition is not UTF-8"));
}

static enum exit_status run(const struct invocation *call)
{
    struct client *client = NULL;
    json_t *body = NULL;
    json_t *answer = NULL;
    struct error err;
    enum exit_status status = EXIT_OK;
    char *path = client_table_path(call->operands[0], "/erase");
    if (!read_body(call, &body, &err) || !client_open(call->server, &client, &err))
        status = command_misuse(call, &err);
    else if (!client_call(client, "POST", path, body, &answer, &err) ||
             !follow(call, client, answer, &err))
        status = command_fail(call, &err);
    free(path);
    json_decref(answer);
    json_decref(body);
    client_close(client);
    return status;
}

static const struct command_option options[] = {
    {"where", "SQL", "a condition on the table's columns; @FILE reads it from a file", false},
    {"dry-run", NULL, "only count what would go, and name what is out of reach", false},
    {"no-wait", NULL, "return once the job is stored", false},
    {0},
};

const struct command command_erase = {
    .name = "erase",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Remove a person's rows from a table, its history, its topic and its companions",
    .details = "It cannot be undone. It waits until the last copy is gone, which takes at least\n"
               "the node's live.lease. The job goes on if this command or the node is stopped.",
    .example = "tarn erase shop.orders --where \"customer_id = 4711\" --dry-run",
    .options = options,
    .run = run,
};
