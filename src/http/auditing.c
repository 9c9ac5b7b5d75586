/* Decides which requests go to the audit table, and what of them. */
#include <stdlib.h>

#include "audit/audit.h"
#include "http/exchange.h"

/* Routes that are no GET, and yet only read or carry records. Any other is an act. */
static const char *const routine[] = {
    "/v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics",
    "/v1/{prefix}/namespaces/{namespace}/tables/{table}/sign",
    "/api/v1/sql",
    "/api/v1/wait",
    "/api/v1/tables/{topic}/flush",
    "/api/v1/tables/{topic}/lookup",
    "/api/v1/tables/{topic}/records",
    "/api/v1/tables/{topic}/loads",
    "/api/v1/tables/{topic}/loads/{load}",
    "/api/v1/tables/{topic}/loads/{load}/commit",
};

/* Members of a body that are names or switches. Others may be secrets or people's data. */
static const char *const harmless[] = {"name", "namespace", "destination", "as",     "from",
                                       "into", "on",        "replace",     "dry_run"};

static bool is_among(const char *text, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, list[i]) == 0)
            return true;
    return false;
}

/* A rename's source is an identifier. An adoption's is a URL, which may hold a password. */
static bool is_harmless(const char *name, const json_t *value)
{
    return is_among(name, harmless, ARRAY_COUNT(harmless)) ||
           (strcmp(name, "source") == 0 && json_is_object(value));
}

static bool is_act(const struct exchange *exchange)
{
    const struct http_route *route = exchange->route;
    if (exchange->request.principal.is_worker) /* Whoever set it to work has a row. */
        return false;
    if (exchange->has_made_table)
        return true;
    bool is_post = strcmp(route->method, "POST") == 0;
    bool asks_registry = exchange->is_for_registry && route->guard == GUARD_SEE;
    bool moves_watermarks = is_post && strcmp(route->pattern, "/api/v1/watermarks/{source}") == 0;
    return strcmp(route->method, "GET") != 0 && strcmp(route->method, "HEAD") != 0 &&
           !asks_registry && !moves_watermarks &&
           !is_among(route->pattern, routine, ARRAY_COUNT(routine));
}

/* The parameters are listed last first. */
static void append_params(const struct http_pair *pair, struct buffer *out)
{
    if (!pair)
        return;
    append_params(pair->next, out);
    if (strcmp(pair->name, "prefix") == 0 || strcmp(pair->name, "load") == 0)
        return;
    if (out->size > 0)
        buffer_byte(out, strcmp(pair->next->name, "namespace") == 0 ? '.' : ' ');
    for (const char *at = pair->value; *at; at++) /* A namespace has 0x1f between its levels. */
        buffer_byte(out, *at == 0x1f ? '.' : (uint8_t)*at);
}

/* What the path names, and then what the body names within that. */
static void describe_object(const struct exchange *exchange, struct buffer *out)
{
    append_params(exchange->params, out);
    const char *name = json_string_value(json_object_get(exchange->body_json, "name"));
    bool is_within = exchange->params && strcmp(exchange->params->name, "namespace") == 0;
    if (name && (out->size == 0 || is_within))
        buffer_printf(out, "%s%s", is_within ? "." : "", name);
}

/* The caller frees it. */
static char *describe_detail(const struct exchange *exchange)
{
    json_t *detail = json_pack("{s:i}", "status", (int)exchange->status);
    json_t *others = json_array(), *value;
    const char *name;
    for (const struct http_pair *pair = exchange->query; pair; pair = pair->next)
        if (is_among(pair->name, harmless, ARRAY_COUNT(harmless)))
            json_object_set_new(detail, pair->name, json_string(pair->value));
    json_object_foreach(exchange->route->guard == GUARD_PUBLIC ? NULL : exchange->body_json, name,
                        value) {
        if (is_harmless(name, value))
            json_object_set(detail, name, value);
        else
            json_array_append_new(others, json_string(name));
    }
    if (json_array_size(others) > 0)
        json_object_set(detail, "with", others);
    char *text = json_dumps(detail, JSON_COMPACT);
    json_decref(others);
    json_decref(detail);
    return text;
}

static enum audit_outcome outcome_of(const struct exchange *exchange)
{
    if (exchange->is_login_refused)
        return AUDIT_UNAUTHENTICATED;
    if (exchange->status == MHD_HTTP_FORBIDDEN)
        return AUDIT_DENIED;
    bool is_cut = exchange->state == EXCHANGE_STREAMING && !exchange->is_whole;
    return exchange->status < MHD_HTTP_BAD_REQUEST && !is_cut ? AUDIT_DONE : AUDIT_FAILED;
}

void auditing_finish(const struct exchange *exchange)
{
    const struct http_request *request = &exchange->request;
    const struct http_route *route = exchange->route;
    enum audit_outcome outcome = outcome_of(exchange);
    /* Clients ask without credentials to learn whether they need any. */
    bool is_refusal =
        outcome == AUDIT_DENIED || (outcome == AUDIT_UNAUTHENTICATED && exchange->has_credentials);
    /* Such as for its size or its client's rate: nobody asked whether it was allowed. */
    bool was_turned_away = outcome == AUDIT_FAILED && exchange->refusal_status == exchange->status;
    if (!route || was_turned_away || !(is_refusal || is_act(exchange)))
        return;
    struct buffer object = {0};
    describe_object(exchange, &object);
    char *action = mem_printf("%s %s", route->method, route->pattern);
    char *detail = describe_detail(exchange);
    struct audit_event event = {
        .user = outcome == AUDIT_UNAUTHENTICATED ? exchange->claimed_user : request->principal.name,
        .address = *exchange->peer ? exchange->peer : NULL,
        .door = exchange->is_for_registry                 ? "registry"
                : strncmp(route->pattern, "/v1/", 4) == 0 ? "catalog"
                                                          : "api",
        .action = action,
        .object = buffer_bytes(&object),
        .detail = detail,
        .outcome = outcome,
    };
    audit_record(request->services->audit, &event);
    buffer_free(&object);
    free(action);
    free(detail);
}
