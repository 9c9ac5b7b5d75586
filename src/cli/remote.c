#include "cli/remote.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/display.h"
#include "client/client.h"

#define CLEAR_LINE "\r\033[K"

enum { PROGRESS_INTERVAL_MS = 500 };

struct progress {
    const struct invocation *call;
    int64_t started_ms;
    int64_t shown_ms;
};

/* Never cancels the call. */
static bool show_progress(void *context)
{
    struct progress *progress = context;
    int64_t now_ms = io_system()->steady_ms(io_system());
    if (now_ms - progress->shown_ms < PROGRESS_INTERVAL_MS)
        return false;
    progress->shown_ms = now_ms;
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, progress->call->operands[0]);
    struct client *client = NULL;
    struct arena arena = {0};
    json_t *job = NULL;
    struct error ignored;
    if (client_open(progress->call->server, &client, &ignored) &&
        client_call(client, "GET", buffer_string(&path), NULL, &job, &ignored))
        fprintf(stderr, CLEAR_LINE "%s, %s so far",
                *answer_text(job, "task") ? answer_text(job, "task") : "waiting",
                display_duration(&arena, now_ms - progress->started_ms));
    json_decref(job);
    arena_free(&arena);
    client_close(client);
    buffer_free(&path);
    return false;
}

static bool send_call(const struct invocation *call, struct client *client, const char *path,
                      const struct remote_call *remote, bool is_long, json_t **answer,
                      struct error *err)
{
    if (!is_long || !isatty(STDERR_FILENO))
        return client_call(client, remote->method, path, remote->body, answer, err);
    int64_t now_ms = io_system()->steady_ms(io_system());
    struct progress progress = {call, now_ms, now_ms};
    char *body = json_dumps(remote->body, JSON_COMPACT);
    struct client_request request = {.method = remote->method,
                                     .path = path,
                                     .content_type = "application/json",
                                     .body = bytes_of(body),
                                     .cancelled = show_progress,
                                     .context = &progress};
    bool ok = client_send(client, &request, answer, err);
    if (progress.shown_ms > progress.started_ms)
        fputs(CLEAR_LINE, stderr);
    free(body);
    return ok;
}

static enum exit_status run_at(const struct invocation *call, const char *path,
                               const struct remote_call *remote, bool is_long)
{
    struct client *client = NULL;
    struct arena arena = {0};
    json_t *answer = NULL;
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!client_open(call->server, &client, &err))
        status = command_misuse(call, &err);
    else if (!send_call(call, client, path, remote, is_long, &answer, &err))
        status = command_fail(call, &err);
    else if (call->json)
        command_print_json(answer);
    else
        remote->print(answer, &arena);
    if (json_array_size(json_object_get(answer, "obstacles")) > 0)
        status = EXIT_FAILED;
    json_decref(answer);
    json_decref(remote->body);
    arena_free(&arena);
    client_close(client);
    return status;
}

static enum exit_status run_on_table(const struct invocation *call,
                                     const struct remote_call *remote, bool is_long)
{
    char *path = remote->suffix ? client_table_path(call->operands[0], remote->suffix)
                                : mem_strdup("/api/v1/tables");
    enum exit_status status = run_at(call, path, remote, is_long);
    free(path);
    return status;
}

enum exit_status remote_run(const struct invocation *call, const struct remote_call *remote)
{
    return run_on_table(call, remote, false);
}

enum exit_status remote_run_long(const struct invocation *call, const struct remote_call *remote)
{
    return run_on_table(call, remote, true);
}

enum exit_status remote_run_long_at(const struct invocation *call, const char *path,
                                    const struct remote_call *remote)
{
    return run_at(call, path, remote, true);
}

enum exit_status remote_run_at(const struct invocation *call, const char *path,
                               const struct remote_call *remote)
{
    return run_at(call, path, remote, false);
}

const char *answer_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

const char *answer_result(const json_t *answer, struct arena *arena)
{
    return arena_printf(arena, "%s%s",
                        json_is_true(json_object_get(answer, "dry_run")) ? "would be " : "",
                        answer_text(answer, "result"));
}

bool answer_is_plain(const json_t *table)
{
    return json_is_true(json_object_get(table, "plain"));
}

int64_t answer_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

int64_t answer_total(const json_t *object, const char *name)
{
    json_t *counts = json_object_get(object, name);
    int64_t total = 0;
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        total += json_integer_value(json_object_iter_value(at));
    return total;
}

const char *answer_names(const json_t *object, const char *name, struct arena *arena)
{
    const json_t *names = json_object_get(object, name);
    const char *text = "";
    for (size_t i = 0; i < json_array_size(names); i++)
        text = arena_printf(arena, "%s%s%s", text, i ? ", " : "",
                            json_string_value(json_array_get(names, i)));
    return text;
}

const char *answer_key(const json_t *table, struct arena *arena)
{
    return answer_names(table, "key", arena);
}

const char *answer_contents(const json_t *table, struct arena *arena)
{
    int64_t delete_files = answer_integer(table, "delete_files");
    return arena_printf(arena, "%s in %s%s%s, %s",
                        display_amount(arena, answer_integer(table, "committed_rows"), "row"),
                        display_amount(arena, answer_integer(table, "files"), "file"),
                        delete_files ? " and " : "",
                        delete_files ? display_amount(arena, delete_files, "delete file") : "",
                        display_size(arena, answer_integer(table, "bytes")));
}
