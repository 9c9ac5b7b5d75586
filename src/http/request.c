/* What a handler reads from its request. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "http/exchange.h"

void pair_add(struct arena *arena, struct http_pair **list, const char *name, const char *value)
{
    struct http_pair *pair = arena_alloc(arena, 1, sizeof *pair);
    *pair = (struct http_pair){name, value, *list};
    *list = pair;
}

static const char *pair_find(const struct http_pair *pair, const char *name)
{
    while (pair && strcmp(pair->name, name) != 0)
        pair = pair->next;
    return pair ? pair->value : NULL;
}

const char *http_param(const struct http_request *request, const char *name)
{
    return pair_find(exchange_of(request)->params, name);
}

const char *http_query(const struct http_request *request, const char *name)
{
    return pair_find(exchange_of(request)->query, name);
}

const char *http_header(const struct http_request *request, const char *name)
{
    struct MHD_Connection *connection = exchange_of(request)->connection;
    return connection ? MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name) : NULL;
}

bool http_query_integer(const struct http_request *request, const char *name, int64_t min,
                        int64_t max, int64_t *out, struct error *err)
{
    const char *text = http_query(request, name);
    if (!text)
        return true;
    char *end = NULL;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < min || value > max)
        return error_set(err, ERROR_INVALID,
                         "%s is \"%s\", not a whole number from %" PRId64 " to %" PRId64, name,
                         text, min, max);
    *out = value;
    return true;
}

bool http_query_flag(const struct http_request *request, const char *name, bool *out,
                     struct error *err)
{
    const char *text = http_query(request, name);
    if (!text)
        return true;
    if (text[0] && strcmp(text, "true") != 0 && strcmp(text, "false") != 0)
        return error_set(err, ERROR_INVALID, "%s is \"%s\", not true or false", name, text);
    *out = strcmp(text, "false") != 0;
    return true;
}

static bool check_member(const char *part, const char *name, const char *const *members,
                         struct error *err)
{
    for (const char *const *member = members; *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    struct buffer known = {0};
    for (const char *const *member = members; *member; member++)
        buffer_printf(&known, "%s\"%s\"", member == members ? "" : ", ", *member);
    error_set(err, ERROR_INVALID, "the %s has an unknown member \"%s\"", part, name);
    error_hint(err, "It may have %s.", known.size ? buffer_string(&known) : "none");
    buffer_free(&known);
    return false;
}

bool http_query_only(const struct http_request *request, const char *const *names,
                     struct error *err)
{
    for (const struct http_pair *pair = exchange_of(request)->query; pair; pair = pair->next)
        TRY(check_member("query", pair->name, names, err));
    return true;
}

bool http_body_object(struct http_request *request, const char *const *members, json_t **out,
                      struct error *err)
{
    struct exchange *exchange = exchange_of(request);
    struct bytes text = request->body.size ? buffer_bytes(&request->body) : bytes_of("{}");
    json_error_t fault;
    if (!exchange->body_json)
        exchange->body_json =
            json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY, &fault);
    if (!exchange->body_json)
        return error_set(err, ERROR_INVALID, "the body is not JSON: %s, at line %d, column %d",
                         fault.text, fault.line, fault.column);
    if (!json_is_object(exchange->body_json))
        return error_set(err, ERROR_INVALID, "the body is not a JSON object");
    const char *name;
    json_t *value;
    json_object_foreach(exchange->body_json, name, value)
        TRY(!members || check_member("body", name, members, err));
    *out = exchange->body_json;
    return true;
}

void http_set_timeout(struct http_request *request, int64_t delay_ms,
                      void (*on_timeout)(struct http_request *request))
{
    struct exchange *exchange = exchange_of(request);
    exchange->timeout_at_ms = uv_now(request->loop) + (uint64_t)delay_ms;
    exchange->on_timeout = on_timeout;
    if (exchange->timeout_at_ms < request->server->no_timeout_before_ms)
        request->server->no_timeout_before_ms = exchange->timeout_at_ms;
    server_wake(request->server);
}
