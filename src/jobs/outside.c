#include "jobs/outside.h"

#include <stdlib.h>

enum { ATTEMPTS_MAX = 20 };

static char *table_path(struct table_name name)
{
    struct buffer path = {0};
    buffer_text(&path, "/v1/lake/namespaces/");
    client_escape(&path, name.namespace);
    buffer_text(&path, "/tables/");
    client_escape(&path, name.table);
    return buffer_string(&path);
}

static bool read_answer(const json_t *answer, struct metadata **out, struct error *err)
{
    const char *location = json_string_value(json_object_get(answer, "metadata-location"));
    char *text = json_dumps(json_object_get(answer, "metadata"), JSON_COMPACT);
    bool ok = metadata_parse(bytes_of(text ? text : ""), location ? location : "", out, err);
    free(text);
    return ok;
}

bool outside_load(struct client *client, struct table_name name, struct metadata **out,
                  struct error *err)
{
    char *path = table_path(name);
    json_t *answer = NULL;
    bool ok = client_call(client, "GET", path, NULL, &answer, err) && read_answer(answer, out, err);
    json_decref(answer);
    free(path);
    return ok;
}

bool outside_commit(const struct outside_table *table, const struct metadata *before,
                    const struct metadata *after, struct metadata **out, struct error *err)
{
    json_t *body = outside_difference(before, after);
    bool is_empty = json_array_size(json_object_get(body, "updates")) == 0;
    char *text = json_dumps(body, JSON_COMPACT);
    char *path = table_path(table->name);
    struct client_request request = {
        .method = "POST",
        .path = path,
        .content_type = "application/json",
        .body = bytes_of(text),
        .header = table->is_maintenance ? "X-Tarn-Maintenance: true" : NULL,
    };
    json_t *answer = NULL;
    bool ok =
        (is_empty && !out) || (client_send(table->client, &request, out ? &answer : NULL, err) &&
                               (!out || read_answer(answer, out, err)));
    json_decref(answer);
    free(path);
    free(text);
    json_decref(body);
    return ok;
}

bool outside_may_be_applied(const struct error *err)
{
    return err->code == ERROR_IO || err->code == ERROR_UNAVAILABLE || err->code == ERROR_PROTOCOL ||
           err->code == ERROR_CORRUPT;
}

struct change {
    const struct outside_table *table;
    struct store *store;
    outside_edit *edit;
    void *context;
    bool was_overtaken;
};

static bool attempt(struct change *change, struct error *err)
{
    struct metadata *before = NULL;
    change->was_overtaken = false;
    TRY(outside_load(change->table->client, change->table->name, &before, err));
    struct metadata *after = metadata_copy(before);
    struct object_list written = {0};
    bool is_sent = change->edit(change->context, after, &written, err);
    bool ok = is_sent && outside_commit(change->table, before, after, NULL, err);
    change->was_overtaken = is_sent && !ok && err->code == ERROR_CONFLICT;
    struct error ignored; /* What stays is an orphan. */
    if (!ok && !(is_sent && outside_may_be_applied(err)))
        (void)object_list_delete(&written, change->store, &ignored);
    object_list_free(&written);
    metadata_free(after);
    metadata_free(before);
    return ok;
}

bool outside_change(const struct outside_table *table, struct store *store, outside_edit *edit,
                    void *context, struct error *err)
{
    struct change change = {table, store, edit, context, true};
    for (int count = 0; change.was_overtaken && count < ATTEMPTS_MAX; count++)
        if (attempt(&change, err))
            return true;
    return false;
}
