/* What a request must pass before its handler runs: origin, route, media type and size. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "http/exchange.h"
#include "http/registry.h"
#include "tls/identity.h"

enum { PATH_SEGMENTS_MAX = 16 };

struct path {
    const char *segments[PATH_SEGMENTS_MAX];
    size_t count; /* one more than the maximum for a longer path, which no route matches */
};

static bool refuse(struct exchange *exchange, unsigned status, const char *hint)
{
    exchange->refusal_status = status;
    return error_hint(&exchange->refusal, "%s", hint);
}

/* A page can point its own name at 127.0.0.1, and then counts as the node's origin. It cannot do
 * so with an address, with "localhost" or with a name in the node's certificate. */
static bool is_local_host(struct exchange *exchange, const char *authority)
{
    bool is_bracketed = authority[0] == '[';
    const char *start = authority + is_bracketed;
    const char *name =
        arena_copy(&exchange->request.arena, start, strcspn(start, is_bracketed ? "]" : ":"));
    struct in6_addr address;
    const struct tls_identity *identity = exchange->request.services->identity;
    return (identity && tls_identity_names(identity, name)) ||
           inet_pton(is_bracketed ? AF_INET6 : AF_INET, name, &address) == 1 ||
           strcasecmp(name, "localhost") == 0 ||
           strcasecmp(name, exchange->request.server->host) == 0;
}

static bool is_same_origin(const char *origin, const char *host)
{
    const char *scheme_end = strstr(origin, "://");
    return host && scheme_end && strcasecmp(scheme_end + 3, host) == 0;
}

static bool admit_origin(struct exchange *exchange)
{
    const struct http_request *request = &exchange->request;
    const char *host = http_header(request, MHD_HTTP_HEADER_HOST);
    const char *origin = http_header(request, MHD_HTTP_HEADER_ORIGIN);
    if (host && request->server->is_loopback && !is_local_host(exchange, host)) {
        error_set(&exchange->refusal, ERROR_FORBIDDEN,
                  "this node listens on loopback, and does not answer for host \"%s\"", host);
        return refuse(exchange, MHD_HTTP_FORBIDDEN,
                      "Call it by its address or as localhost, or start it with another --http.");
    }
    if (origin && !is_same_origin(origin, host)) {
        error_set(&exchange->refusal, ERROR_FORBIDDEN,
                  "a web page from \"%s\" may not call this node", origin);
        return refuse(exchange, MHD_HTTP_FORBIDDEN, "Call it from a program, not from a page.");
    }
    return true;
}

/* Gives NULL, and refuses the request, for a broken escape or one that stands for NUL. */
static const char *decode(struct exchange *exchange, const char *text, size_t size,
                          bool plus_is_space)
{
    char *copy = arena_copy(&exchange->request.arena, text, size);
    for (char *at = copy; plus_is_space && (at = strchr(at, '+'));)
        *at = ' ';
    for (const char *at = copy; (at = strchr(at, '%')); at++) {
        if (isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2]) && strncmp(at, "%00", 3) != 0)
            continue;
        error_set(&exchange->refusal, ERROR_PROTOCOL, "the URL has a bad escape in \"%s\"", copy);
        refuse(exchange, MHD_HTTP_BAD_REQUEST, "Write a percent sign as %25.");
        return NULL;
    }
    MHD_http_unescape(copy);
    return copy;
}

static enum MHD_Result add_query_pair(void *context, enum MHD_ValueKind kind, const char *name,
                                      const char *value)
{
    (void)kind;
    struct exchange *exchange = context;
    name = decode(exchange, name, strlen(name), false);
    value = value ? decode(exchange, value, strlen(value), false) : "";
    if (!name || !value)
        return MHD_NO;
    pair_add(&exchange->request.arena, &exchange->query, name, value);
    return MHD_YES;
}

/* Skips empty segments, since clients differ in how they join a base URL and a path. */
static bool split_path(struct exchange *exchange, const char *text, struct path *path)
{
    for (text += strspn(text, "/"); *text; text += strspn(text, "/")) {
        if (path->count == PATH_SEGMENTS_MAX) {
            path->count++;
            break;
        }
        size_t size = strcspn(text, "/");
        /* Iceberg's Java client encodes the catalog's paths as it would a form. */
        bool is_catalog = path->count > 0 && strcmp(path->segments[0], "v1") == 0;
        TRY(path->segments[path->count++] = decode(exchange, text, size, is_catalog));
        text += size;
    }
    return true;
}

/* With an exchange, also gives it the parameters. */
static bool match(const char *pattern, const struct path *path, struct exchange *exchange)
{
    size_t index = 0;
    for (pattern++; *pattern; index++) {
        size_t size = strcspn(pattern, "/");
        if (index == path->count)
            return false;
        const char *segment = path->segments[index];
        if (pattern[0] != '{' && !bytes_equal(bytes_make(pattern, size), bytes_of(segment)))
            return false;
        if (pattern[0] == '{' && exchange) {
            struct arena *arena = &exchange->request.arena;
            pair_add(arena, &exchange->params, arena_copy(arena, pattern + 1, size - 2), segment);
        }
        pattern += size + (pattern[size] == '/');
    }
    return index == path->count;
}

static bool takes_method(const struct http_route *route, const char *method)
{
    return strcmp(route->method, method) == 0 ||
           (strcmp(route->method, "GET") == 0 && strcmp(method, "HEAD") == 0);
}

static bool admit_route(struct exchange *exchange, const char *method, const char *text)
{
    struct path path = {0};
    TRY(split_path(exchange, text, &path));
    exchange->is_for_registry = path.count > 0 && strcmp(path.segments[0], &REGISTRY_PATH[1]) == 0;
    const char *allowed = NULL;
    for (const struct http_route *route = http_routes; route < http_routes + http_route_count;
         route++) {
        if (!match(route->pattern, &path, NULL))
            continue;
        if (takes_method(route, method)) {
            exchange->route = route;
            return match(route->pattern, &path, exchange);
        }
        allowed = allowed ? arena_printf(&exchange->request.arena, "%s, %s", allowed, route->method)
                          : route->method;
    }
    if (!allowed) {
        error_set(&exchange->refusal, ERROR_NOT_FOUND, "nothing is served at \"%s\"", text);
        return refuse(exchange, MHD_HTTP_NOT_FOUND,
                      "The Iceberg catalog is under /v1; /api/v1/openapi.json lists the rest.");
    }
    http_add_header(&exchange->request, MHD_HTTP_HEADER_ALLOW, allowed);
    error_set(&exchange->refusal, ERROR_INVALID, "\"%s\" takes %s, not %s", text, allowed, method);
    return refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "");
}

/* A browser sends no Origin for an image or a link, but says here whether another site asked. */
static bool admit_site(struct exchange *exchange)
{
    const char *site = http_header(&exchange->request, "Sec-Fetch-Site");
    if (!site || strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0 ||
        exchange->route->guard == GUARD_PUBLIC)
        return true;
    error_set(&exchange->refusal, ERROR_FORBIDDEN,
              "a web page from elsewhere may not call this node");
    return refuse(exchange, MHD_HTTP_FORBIDDEN, "Type the address, or call it from a program.");
}

/* Takes what tools send when they are told nothing, and refuses what is plainly not JSON. */
static bool may_be_json(const char *content_type)
{
    static const char *const defaults[] = {"text/plain", "application/octet-stream",
                                           "application/x-www-form-urlencoded"};
    size_t size = strcspn(content_type, "; ");
    for (size_t i = 0; i < ARRAY_COUNT(defaults); i++)
        if (size == strlen(defaults[i]) && strncasecmp(content_type, defaults[i], size) == 0)
            return true;
    const char *json = strcasestr(content_type, "json");
    return size == 0 || (json && json < content_type + size);
}

static bool admit_media(struct exchange *exchange)
{
    if (exchange->route->body == HTTP_BODY_NONE)
        return true;
    const char *type = http_header(&exchange->request, MHD_HTTP_HEADER_CONTENT_TYPE);
    const char *encoding = http_header(&exchange->request, MHD_HTTP_HEADER_CONTENT_ENCODING);
    if (type && !may_be_json(type))
        error_set(&exchange->refusal, ERROR_UNSUPPORTED, "the body is \"%s\", not JSON", type);
    else if (encoding && strcasecmp(encoding, "identity") != 0)
        error_set(&exchange->refusal, ERROR_UNSUPPORTED, "the body is encoded as \"%s\"", encoding);
    else
        return true;
    return refuse(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                  "Send uncompressed JSON; `tarn load` takes CSV, Parquet and gzip.");
}

bool admit_size(struct exchange *exchange, uint64_t size)
{
    bool is_lines = exchange->route->body == HTTP_BODY_LINES;
    uint64_t size_max = is_lines ? HTTP_LINES_BYTES_MAX
                                 : (uint64_t)exchange->request.services->limits.json_bytes_max;
    if (size <= size_max)
        return true;
    error_set(&exchange->refusal, ERROR_LIMIT, "the body is larger than %g MiB",
              (double)size_max / (1 << 20));
    return refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
                  is_lines ? "Send the lines in several requests, as `tarn load` does."
                           : "Send less at a time, or raise the node setting http.max-body-bytes.");
}

void admit_request(struct exchange *exchange, const char *method, const char *path)
{
    const char *length = http_header(&exchange->request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    exchange->announced_bytes = length ? strtoull(length, NULL, 10) : 0;
    if (admit_origin(exchange) && admit_route(exchange, method, path) && admit_site(exchange) &&
        admit_media(exchange) && admit_size(exchange, exchange->announced_bytes))
        MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_query_pair,
                                  exchange);
}
