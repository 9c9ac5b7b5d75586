/* The tables and views by their names in SQL, from memory. docs/postgres.md has the members. */
#include <strings.h>

#include "auth/auth.h"
#include "catalog/keying.h"
#include "catalog/views.h"
#include "http/handlers.h"
#include "iceberg/json.h"
#include "table/tables.h"

/* Gives the new entry, or NULL if it is not wanted or the user may not see it. */
static json_t *add_entry(struct http_request *request, json_t *entries, const char *name,
                         const char *kind, json_int_t id)
{
    struct auth *auth = request->services->auth;
    const char *wanted = http_query(request, "table");
    struct flat_name flat;
    names_split(name, &flat);
    if ((wanted && strcasecmp(wanted, flat.table) != 0) ||
        !auth_allows_topic(auth, &request->principal, RIGHT_SEE, name))
        return NULL;
    json_t *entry = json_pack("{sI ss ss ss sb sb}", "id", id, "namespace", flat.namespace_name,
                              "table", flat.table, "kind", kind, "is_keyed", false, "is_readable",
                              auth_allows_topic(auth, &request->principal, RIGHT_READ, name));
    json_array_append_new(entries, entry);
    return entry;
}

static void add_table(struct http_request *request, json_t *entries, const struct topic *topic)
{
    json_t *entry = add_entry(request, entries, topic->name, "table", (json_int_t)topic->id);
    if (!entry || !json_is_true(json_object_get(entry, "is_readable")))
        return;
    struct table_outlook outlook = tables_outlook(request->services->tables, topic->id);
    json_object_update_new(entry,
                           json_pack("{ss sb sb sb}", "version",
                                     outlook.may_differ ? "" : topic->metadata_location, "is_keyed",
                                     settings_keys_by_columns(&topic->settings), "has_raw",
                                     outlook.has_raw, "has_rescued", outlook.has_rescued));
}

void api_outline(struct http_request *request)
{
    json_t *entries = json_array();
    struct topic_list list = catalog_list(request->services->catalog, NULL);
    for (size_t i = 0; i < list.count; i++)
        if (list.topics[i]->settings.has_table)
            add_table(request, entries, list.topics[i]);
    topic_list_free(&list);
    json_t *views = catalog_list_views(request->services->catalog);
    for (size_t i = 0; i < json_array_size(views); i++) {
        const json_t *view = json_array_get(views, i);
        if (strlen(json_text_at(view, "name")) < NAME_BYTES)
            add_entry(request, entries, json_text_at(view, "name"), "view",
                      json_integer_value(json_object_get(view, "id")));
    }
    json_decref(views);
    http_reply_json(request, 200, json_pack("{so}", "tables", entries));
}
