/* POST tables/T/adopt: checks the request, which a worker then carries out. */
#include <stdlib.h>

#include "catalog/names.h"
#include "http/handlers.h"
#include "http/relay.h"

/* Each dot of the topic's name begins a level, so that the table's topic gets this very name. */
static bool add_identifier(struct http_request *request, json_t *order, struct error *err)
{
    const char *name = http_param(request, "topic");
    TRY(catalog_check_name(bytes_of(name), err));
    const char *dot = strrchr(name, '.');
    char *levels = dot ? arena_copy(&request->arena, name, (size_t)(dot - name)) : NULL;
    for (char *at = levels; at && (at = strchr(at, '.'));)
        *at = NAMESPACE_SEPARATOR[0];
    struct identifier identifier = {dot ? levels : NAMESPACE_DEFAULT, dot ? dot + 1 : name};
    TRY(identifier_check(identifier, err) && names_check_suffix(name, identifier.name, err));
    char topic[NAME_BYTES];
    names_topic(identifier, topic);
    if (strcmp(topic, name) != 0) {
        error_set(err, ERROR_INVALID, "the topic of that table is \"%s\"", topic);
        return error_hint(err, "Adopt it under that name.");
    }
    struct catalog *catalog = request->services->catalog;
    const struct topic *present =
        catalog_find_table(catalog, identifier.namespace_name, identifier.name);
    bool is_free = !present;
    topic_release(present);
    TRY(!is_free || catalog_check_create(catalog, name, -1, NULL, err));
    json_object_update_new(order,
                           json_pack("{s:s, s:s, s:s, s:o*}", "topic", name, "namespace",
                                     identifier.namespace_name, "name", identifier.name, "defaults",
                                     json_deep_copy(catalog_node_defaults(catalog))));
    return true;
}

static bool read_order(struct http_request *request, json_t **out, struct error *err)
{
    static const char *const members[] = {"source",         "table",   "settings",
                                          "identifier_key", "dry_run", NULL};
    TRY(http_body_object(request, members, out, err));
    const char *text = NULL;
    json_t *settings = NULL;
    int flag = 0;
    if (json_unpack(*out, "{s:s, s?s, s?o, s?b, s?b}", "source", &text, "table", &text, "settings",
                    &settings, "identifier_key", &flag, "dry_run", &flag) != 0 ||
        (settings && !json_is_object(settings))) {
        error_set(err, ERROR_INVALID, "the request does not describe an adoption");
        return error_hint(err, "\"source\" is needed. It and \"table\" are strings, \"settings\" "
                               "is an object, and the others are true or false.");
    }
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
        if (!json_is_string(value))
            return error_set(err, ERROR_INVALID, "\"%s\" must be a string", name);
    if (request->services->catalogs)
        json_object_set_new(*out, "catalogs", json_deep_copy(request->services->catalogs));
    return add_identifier(request, *out, err);
}

void api_adopt_table(struct http_request *request)
{
    static const struct relay_form form = {"adopt", HTTP_JSON, "\n{", .is_untimed = true};
    json_t *order = NULL;
    struct error err;
    if (!read_order(request, &order, &err)) {
        http_fail(request, &err);
        return;
    }
    char *input = json_dumps(order, JSON_COMPACT);
    relay_start(request, &form, bytes_of(input));
    free(input);
}
