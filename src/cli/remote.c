#include "cli/remote.h"

#include <stdlib.h>

#include "cli/display.h"
#include "client/client.h"

enum exit_status remote_run(const struct invocation *call, const struct remote_call *remote)
{
    char *path = remote->suffix ? client_table_path(call->operands[0], remote->suffix)
                                : mem_strdup("/api/v1/tables");
    enum exit_status status = remote_run_at(call, path, remote);
    free(path);
    return status;
}

enum exit_status remote_run_at(const struct invocation *call, const char *path,
                               const struct remote_call *remote)
{
    struct client *client = NULL;
    struct arena arena = {0};
    json_t *answer = NULL;
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!client_open(call->server, &client, &err))
        status = command_misuse(call, &err);
    else if (!client_call(client, remote->method, path, remote->body, &answer, &err))
        status = command_fail(call, &err);
    else if (call->json)
        command_print_json(answer);
    else
        remote->print(answer, &arena);
    json_decref(answer);
    json_decref(remote->body);
    arena_free(&arena);
    client_close(client);
    return status;
}

const char *answer_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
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
