#include "flows/definition.h"

#include "base/bytes.h"
#include "base/nearest.h"

enum member_type { MEMBER_TEXT, MEMBER_FLAG, MEMBER_COUNT, MEMBER_SETTINGS };

static const struct member {
    const char *kind;
    const char *name;
    enum member_type type;
    bool is_needed;
} members[] = {
    {FLOW_PIPELINE, "from", MEMBER_TEXT, true},
    {FLOW_PIPELINE, "into", MEMBER_TEXT, true},
    {FLOW_PIPELINE, "sql", MEMBER_TEXT, true},
    {FLOW_PIPELINE, "since", MEMBER_TEXT, false},
    {FLOW_PIPELINE, "batch", MEMBER_FLAG, false},
    {FLOW_PIPELINE, "key", MEMBER_TEXT, false},
    {FLOW_PIPELINE, "settings", MEMBER_SETTINGS, false},

    {FLOW_ROUTE, "from", MEMBER_TEXT, true},
    {FLOW_ROUTE, "to", MEMBER_TEXT, true},
    {FLOW_ROUTE, "join", MEMBER_TEXT, false},
    {FLOW_ROUTE, "tables", MEMBER_TEXT, false},
    {FLOW_ROUTE, "max_tables", MEMBER_COUNT, false},
    {FLOW_ROUTE, "since", MEMBER_TEXT, false},
    {FLOW_ROUTE, "settings", MEMBER_SETTINGS, false},

    {FLOW_VIEW, "sql", MEMBER_TEXT, true},
    {FLOW_VIEW, "materialized", MEMBER_FLAG, true},
    {FLOW_VIEW, "refresh_interval", MEMBER_TEXT, false},
    {FLOW_VIEW, "settings", MEMBER_SETTINGS, false},

    {FLOW_CHECK, "on", MEMBER_TEXT, true},
    {FLOW_CHECK, "sql", MEMBER_TEXT, true},
    {FLOW_CHECK, "since", MEMBER_TEXT, false},
    {FLOW_CHECK, "each", MEMBER_TEXT, false},
    {FLOW_CHECK, "hold", MEMBER_FLAG, false},
    {FLOW_CHECK, "webhook", MEMBER_TEXT, false},
};

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value) &&
           json_string_length(value) <= FLOW_TEXT_BYTES_MAX;
}

static bool is_settings(json_t *settings)
{
    const char *name;
    const json_t *value;
    json_object_foreach(settings, name, value)
        TRY(is_text(value));
    return json_is_object(settings);
}

static bool check_value(const struct member *member, json_t *value, struct error *err)
{
    const char *name = member->name;
    switch (member->type) {
    case MEMBER_TEXT:
        return is_text(value) ||
               error_set(err, ERROR_INVALID, "\"%s\" must be a string of up to %d bytes", name,
                         FLOW_TEXT_BYTES_MAX);
    case MEMBER_FLAG:
        return json_is_boolean(value) ||
               error_set(err, ERROR_INVALID, "\"%s\" must be true or false", name);
    case MEMBER_COUNT:
        return json_integer_value(value) > 0 ||
               error_set(err, ERROR_INVALID, "\"%s\" must be a whole number above 0", name);
    case MEMBER_SETTINGS:
        return is_settings(value) ||
               error_set(err, ERROR_INVALID, "\"%s\" must be an object of strings", name);
    }
    return false;
}

static bool read_member(const struct member *member, json_t *value, json_t *definition,
                        struct error *err)
{
    TRY(!value || check_value(member, value, err));
    if (json_is_true(value) || json_is_integer(value) || json_string_length(value) > 0 ||
        json_object_size(value) > 0)
        return json_object_set_new(definition, member->name, json_deep_copy(value)) == 0;
    return !member->is_needed ||
           error_set(err, ERROR_INVALID, "a %s needs \"%s\"", member->kind, member->name);
}

static bool check_known(const char *kind, const char *name, struct error *err)
{
    struct nearest nearest = {.typed = name};
    for (const struct member *at = members; at < members + ARRAY_COUNT(members); at++) {
        if (strcmp(at->kind, kind) != 0)
            continue;
        if (strcmp(at->name, name) == 0)
            return true;
        nearest_offer(&nearest, at->name);
    }
    error_set(err, ERROR_INVALID, "a %s has no \"%.80s\"", kind, name);
    return nearest_is_close(&nearest) ? error_hint(err, "Did you mean \"%s\"?", nearest.best)
                                      : error_hint(err, "/api/v1/openapi.json lists what it has.");
}

bool flow_read_definition(const char *kind, json_t *body, json_t **out, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach(body, name, value)
        TRY(strcmp(name, "replace") == 0 || strcmp(name, "dry_run") == 0 ||
            check_known(kind, name, err));
    json_t *definition = json_pack("{s:s}", "kind", kind);
    bool ok = true;
    for (const struct member *at = members; ok && at < members + ARRAY_COUNT(members); at++)
        ok = strcmp(at->kind, kind) != 0 ||
             read_member(at, json_object_get(body, at->name), definition, err);
    *out = ok ? json_incref(definition) : NULL;
    json_decref(definition);
    return ok;
}
