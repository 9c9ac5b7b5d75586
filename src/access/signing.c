#include "access/signing.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "access/deletion.h"
#include "storage/store.h"

#define HASH_HEADER "x-amz-content-sha256"
#define DIGITS "0123456789"

enum { URL_BYTES_MAX = 8192, PARAMETERS_MAX = 16, HEADERS_MAX = 64 };

struct parameter {
    const char *name;
    const char *value;
};

/* A request while it is checked. All of it is decoded. */
struct check {
    const struct scope *scope;
    struct arena *arena;
    const char *method;
    const char *origin;
    const char *bucket;
    bool is_path_style;
    const char *key; /* "" for the bucket itself */
    struct parameter parameters[PARAMETERS_MAX];
    size_t parameter_count;
    struct signable *out;
};

enum target { TARGET_OBJECT, TARGET_LISTING, TARGET_DELETION };

/* Lists have a space after each name. Any request may also have "x-id", which S3 ignores. */
static const struct operation {
    const char *method;
    const char *required;
    const char *optional;
    enum target target;
    bool writes;
} operations[] = {
    {"GET", "", "partNumber ", TARGET_OBJECT, false},
    {"HEAD", "", "partNumber ", TARGET_OBJECT, false},
    {"GET", "prefix ",
     "list-type delimiter encoding-type max-keys continuation-token start-after marker "
     "fetch-owner ",
     TARGET_LISTING, false},
    {"PUT", "", "", TARGET_OBJECT, true},
    {"DELETE", "", "", TARGET_OBJECT, true},
    {"POST", "delete ", "", TARGET_DELETION, true},
    {"POST", "uploads ", "", TARGET_OBJECT, true},
    {"PUT", "uploadId partNumber ", "", TARGET_OBJECT, true},
    {"POST", "uploadId ", "", TARGET_OBJECT, true},
    {"DELETE", "uploadId ", "", TARGET_OBJECT, true},
};

/* What may follow "x-amz-". Left out are copies, grants, locks, redirects and customers' keys. */
static const char amz_headers[] =
    "api-version content-sha256 decoded-content-length expected-bucket-owner mp-object-size "
    "request-payer sdk-checksum-algorithm server-side-encryption "
    "server-side-encryption-aws-kms-key-id server-side-encryption-bucket-key-enabled "
    "server-side-encryption-context storage-class tagging te trailer user-agent ";

static bool is_listed(const char *list, const char *name)
{
    for (size_t size; *list; list += size + 1) {
        size = strcspn(list, " ");
        if (bytes_equal(bytes_make(list, size), bytes_of(name)))
            return true;
    }
    return false;
}

/* What follows `start` in `text`, or NULL. */
static const char *after(const char *text, const char *start)
{
    size_t size = strlen(start);
    return text && strncmp(text, start, size) == 0 ? text + size : NULL;
}

/* NULL unless it is a string with no NUL in it. */
static const char *text_of(const json_t *json)
{
    const char *text = json_string_value(json);
    return text && strlen(text) == json_string_length(json) ? text : NULL;
}

static bool has_control(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl(text.data[i]))
            return true;
    return false;
}

static char *lower(struct arena *arena, const char *text, size_t size)
{
    char *copy = arena_copy(arena, text, size);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

/* ---- The URL ---- */

size_t signing_origin_size(const char *url)
{
    const char *host = after(url, "https://") ? after(url, "https://") : after(url, "http://");
    size_t size = 0;
    while (host && host[size] &&
           (isalnum((unsigned char)host[size]) || strchr(".-_:[]", host[size])))
        size++;
    return size && (!host[size] || strchr("/?", host[size])) ? (size_t)(host - url) + size : 0;
}

/* In lower case, and without the scheme's own port: as the Host header has it. */
static const char *plain_origin(struct arena *arena, const char *url)
{
    char *origin = lower(arena, url, signing_origin_size(url));
    char *port = strrchr(origin, ':');
    if (port && strcmp(port, after(origin, "https:") ? ":443" : ":80") == 0)
        *port = '\0';
    return origin;
}

static const char *host_of(const char *origin)
{
    return strchr(origin, ':') + strlen("://");
}

static bool decode(struct arena *arena, const char *text, size_t size, const char **out,
                   struct error *err)
{
    struct buffer plain = {0};
    s3_unescape(&plain, bytes_make(text, size), false);
    bool ok = !has_control(buffer_bytes(&plain));
    *out = arena_strdup(arena, buffer_string(&plain));
    buffer_free(&plain);
    return ok || error_set(err, ERROR_INVALID, "the URL has a control character");
}

static struct parameter *find_parameter(struct check *check, const char *name)
{
    for (size_t i = 0; i < check->parameter_count; i++)
        if (strcmp(check->parameters[i].name, name) == 0)
            return &check->parameters[i];
    return NULL;
}

static bool read_query(struct check *check, const char *query, struct error *err)
{
    while (*query) {
        size_t size = strcspn(query, "&"), name_size = strcspn(query, "=&");
        size_t value_at = name_size + (name_size < size);
        struct parameter parameter;
        TRY(decode(check->arena, query, name_size, &parameter.name, err));
        TRY(decode(check->arena, query + value_at, size - value_at, &parameter.value, err));
        if (find_parameter(check, parameter.name) || check->parameter_count == PARAMETERS_MAX)
            return error_set(err, ERROR_INVALID,
                             "the query repeats a parameter, or has more than %d", PARAMETERS_MAX);
        check->parameters[check->parameter_count++] = parameter;
        query += size + (query[size] == '&');
    }
    return true;
}

/* Whether the request is for this bucket of the store at `base`. A bucket's own host counts only
 * where the store is known to read it so: any other would take the bucket from the path. */
static bool match_base(struct check *check, const char *base, bool has_hosts, const char *path)
{
    const char *host = host_of(base);
    const char *own =
        arena_printf(check->arena, "%.*s%s.%s", (int)(host - base), base, check->bucket, host);
    check->is_path_style = strcmp(check->origin, base) == 0;
    if (check->is_path_style)
        path = after(after(path, "/"), check->bucket);
    else if (!has_hosts || strcmp(check->origin, own) != 0)
        return false;
    TRY(path && (!*path || *path == '/'));
    check->key = path + (*path == '/');
    return true;
}

static bool match_bucket(struct check *check, const char *path)
{
    struct arena *arena = check->arena;
    struct s3_route route;
    s3_route(check->scope->s3, check->bucket, &route);
    check->out->signing.region = arena_strdup(arena, route.region);
    bool has_hosts = !route.is_path_style;
    const char *endpoint = check->scope->endpoint ? check->scope->endpoint : route.endpoint;
    if (endpoint)
        return match_base(check, plain_origin(arena, endpoint), has_hosts, path);
    const char *host = host_of(route.origin) + (has_hosts ? strlen(check->bucket) + 1 : 0);
    /* A client may not share the node's choice of FIPS or dual-stack hosts, or may use the older
     * name of AWS's first region. */
    const char *usual =
        arena_printf(arena, "https://s3.%s%s", route.region, strstr(host, ".amazonaws."));
    return match_base(check, arena_printf(arena, "https://%s", host), true, path) ||
           match_base(check, usual, true, path) ||
           (strcmp(route.region, "us-east-1") == 0 &&
            match_base(check, "https://s3.amazonaws.com", true, path));
}

static bool read_url(struct check *check, const char *url, struct error *err)
{
    size_t origin_size = signing_origin_size(url);
    if (!origin_size || strlen(url) > URL_BYTES_MAX || strchr(url, '#'))
        return error_set(err, ERROR_INVALID, "\"uri\" is not a plain URL of at most %d bytes",
                         URL_BYTES_MAX);
    check->origin = plain_origin(check->arena, url);
    const char *path = NULL, *query = url + strcspn(url, "?");
    TRY(decode(check->arena, url + origin_size, (size_t)(query - url) - origin_size, &path, err));
    TRY(read_query(check, query + (*query == '?'), err));
    for (size_t i = 0; i < check->scope->area_count; i++) {
        const char *folder = check->scope->areas[i].folder;
        check->bucket = arena_copy(check->arena, folder, strcspn(folder, "/"));
        if (match_bucket(check, path))
            return true;
    }
    error_set(err, ERROR_FORBIDDEN, "\"%.100s%.200s\" is not in the table's bucket", check->origin,
              path);
    return error_hint(err, "Use the endpoint that the catalog gives. The node's "
                           "s3.client-endpoint changes that.");
}

static void write_url(const struct check *check)
{
    struct signable *out = check->out;
    struct buffer text = {0};
    if (check->is_path_style)
        buffer_printf(&text, "/%s", check->bucket);
    if (*check->key || !check->is_path_style)
        buffer_byte(&text, '/');
    s3_escape(&text, bytes_of(check->key), true);
    out->signing.path = arena_strdup(check->arena, buffer_string(&text));
    text.size = 0;
    for (size_t i = 0; i < check->parameter_count; i++) {
        buffer_printf(&text, "%s%s=", i ? "&" : "", check->parameters[i].name);
        s3_escape(&text, bytes_of(check->parameters[i].value), false);
    }
    out->signing.query = arena_strdup(check->arena, buffer_string(&text));
    out->url = arena_printf(check->arena, "%s%s%s%s", check->origin, out->signing.path,
                            text.size ? "?" : "", out->signing.query);
    buffer_free(&text);
}

/* ---- The scope ---- */

/* Stores that keep objects as files would resolve the others. */
static bool is_plain_key(const char *key)
{
    TRY(!strchr(key, '\\') && !has_control(bytes_of(key)));
    for (size_t size; *key; key += size + (key[size] == '/')) {
        size = strcspn(key, "/");
        TRY(size > 2 || strspn(key, ".") < size);
    }
    return true;
}

static bool is_in_area(const struct check *check, const struct area *area, const char *name)
{
    const char *rest = after(after(name, area->folder), "/");
    return rest &&
           (!area->tail_of || after(rest + strspn(rest, DIGITS),
                                    arena_printf(check->arena, "/%" PRIu64 "/", area->tail_of)));
}

static bool check_key(const struct check *check, const char *key, struct error *err)
{
    const char *name = arena_printf(check->arena, "%s/%s", check->bucket, key);
    for (size_t i = 0; i < check->scope->area_count; i++)
        if (is_plain_key(key) && is_in_area(check, &check->scope->areas[i], name))
            return true;
    error_set(err, ERROR_FORBIDDEN, "\"s3://%.300s\" is not in the table's folder", name);
    return error_hint(err, "For other files, give the engine keys of its own and the header "
                           "X-Iceberg-Access-Delegation: none.");
}

/* Without its slash, a folder's name would also list those that begin with it. */
static bool check_listing(struct check *check, struct error *err)
{
    struct parameter *prefix = find_parameter(check, "prefix");
    if (check_key(check, prefix->value, err))
        return true;
    prefix->value = arena_printf(check->arena, "%s/", prefix->value);
    return check_key(check, prefix->value, &(struct error){0});
}

/* The signature covers the body's hash, so it deletes no other keys. */
static bool check_deletion(const struct check *check, const char *xml, struct error *err)
{
    if (!xml)
        return error_set(err, ERROR_FORBIDDEN,
                         "a request to delete several objects needs its \"body\", with their keys");
    struct deletion deletion;
    TRY(deletion_parse(xml, check->arena, &deletion, err));
    for (size_t i = 0; i < deletion.count; i++)
        TRY(check_key(check, deletion.keys[i], err));
    char *hash = arena_alloc(check->arena, S3_SHA256_TEXT_BYTES, 1);
    s3_sha256(bytes_of(xml), hash);
    const char **signed_hash = &check->out->signing.payload_hash;
    if (*signed_hash && strcmp(*signed_hash, hash) != 0)
        return error_set(err, ERROR_FORBIDDEN, HASH_HEADER " is not the hash of the body");
    *signed_hash = hash;
    return true;
}

static bool is_operation(const struct check *check, const struct operation *operation)
{
    TRY(strcmp(check->method, operation->method) == 0);
    TRY((operation->target == TARGET_OBJECT) == (*check->key != '\0'));
    size_t missing = 0;
    for (const char *at = operation->required; *at; at++)
        missing += *at == ' ';
    for (size_t i = 0; i < check->parameter_count; i++) {
        const struct parameter *parameter = &check->parameters[i];
        if (is_listed(operation->required, parameter->name))
            missing--;
        else
            TRY(is_listed(operation->optional, parameter->name) ||
                strcmp(parameter->name, "x-id") == 0);
    }
    return missing == 0;
}

static bool check_operation(struct check *check, const char *body, struct error *err)
{
    const struct operation *operation = operations;
    while (operation < operations + ARRAY_COUNT(operations) && !is_operation(check, operation))
        operation++;
    if (operation == operations + ARRAY_COUNT(operations))
        return error_set(err, ERROR_FORBIDDEN,
                         "this %.10s request does not just read, list, write or delete files",
                         check->method);
    if (operation->writes && !check->scope->may_write)
        return error_set(err, ERROR_FORBIDDEN,
                         "warehouse \"live\" is read-only: write through warehouse \"lake\"");
    check->out->to_claim = operation->writes ? check->scope->store : NULL;
    check->out->is_reusable = operation->target == TARGET_OBJECT && !operation->writes;
    if (operation->target == TARGET_DELETION)
        return check_deletion(check, body, err);
    return operation->target == TARGET_LISTING ? check_listing(check, err)
                                               : check_key(check, check->key, err);
}

/* ---- The headers ---- */

static bool is_harmless(const char *name, const char *value)
{
    if (strcmp(name, "acl") == 0)
        return is_listed("private bucket-owner-full-control ", value);
    return is_listed(amz_headers, name) || after(name, "checksum-") || after(name, "meta-");
}

/* Range and the like stay unsigned, since clients and proxies change them. */
static bool read_header(struct check *check, const char *name, const char *value,
                        struct s3_header *signed_headers, struct error *err)
{
    struct s3_signing *signing = &check->out->signing;
    if (!value || has_control(bytes_of(name)) || has_control(bytes_of(value)) ||
        strpbrk(name, ":; ") || signing->header_count == HEADERS_MAX)
        return error_set(err, ERROR_INVALID,
                         "a header is not plain text, or more than %d are signed", HEADERS_MAX);
    if (strcmp(name, "host") == 0 && strcasecmp(value, signing->host) != 0)
        return error_set(err, ERROR_FORBIDDEN, "the header Host is not the URL's host");
    if (is_listed("x-amz-date x-amz-security-token ", name)) /* left from an earlier attempt */
        return true;
    const char *amz = after(name, "x-amz-");
    if (amz && !is_harmless(amz, value))
        return error_set(err, ERROR_FORBIDDEN, "a request with this \"%.80s\" is not signed", name);
    if (strcmp(name, HASH_HEADER) == 0)
        signing->payload_hash = value;
    else if (amz || strcmp(name, "content-md5") == 0)
        signed_headers[signing->header_count++] = (struct s3_header){name, value};
    return true;
}

static bool read_headers(struct check *check, json_t *headers, struct error *err)
{
    struct s3_header *signed_headers =
        arena_alloc(check->arena, HEADERS_MAX, sizeof *signed_headers);
    check->out->signing.headers = signed_headers;
    const char *name;
    json_t *values;
    json_object_foreach(headers, name, values) {
        if (!json_is_array(values))
            return error_set(err, ERROR_INVALID, "header \"%.80s\" is not a list of values", name);
        const char *plain = lower(check->arena, name, strlen(name));
        for (size_t i = 0; i < json_array_size(values); i++)
            TRY(read_header(check, plain, text_of(json_array_get(values, i)), signed_headers, err));
    }
    return true;
}

bool signing_check(const struct scope *scope, const json_t *body, struct arena *arena,
                   struct signable *out, struct error *err)
{
    struct check check = {.scope = scope,
                          .arena = arena,
                          .method = text_of(json_object_get(body, "method")),
                          .out = out};
    const char *url = text_of(json_object_get(body, "uri"));
    const char *provider = text_of(json_object_get(body, "provider"));
    json_t *headers = json_object_get(body, "headers");
    if (!check.method || !url || !json_is_object(headers))
        return error_set(err, ERROR_INVALID, "the body needs \"method\", \"uri\" and \"headers\"");
    if (provider && strcmp(provider, "s3") != 0)
        return error_set(err, ERROR_INVALID, "provider \"%.40s\" is not \"s3\"", provider);
    *out = (struct signable){.s3 = scope->s3, .signing = {.method = check.method, .service = "s3"}};
    TRY(read_url(&check, url, err));
    out->signing.host = host_of(check.origin);
    TRY(read_headers(&check, headers, err));
    TRY(check_operation(&check, text_of(json_object_get(body, "body")), err));
    if (!out->signing.payload_hash)
        out->signing.payload_hash = S3_UNSIGNED_PAYLOAD;
    write_url(&check);
    return true;
}

bool signing_sign(const struct signable *signable, json_t **out, struct error *err)
{
    struct s3_keys keys;
    TRY(!signable->to_claim || store_claim(signable->to_claim, err));
    TRY(s3_keys(signable->s3, &keys, err));
    struct s3_signing signing = signable->signing;
    signing.now_ms = s3_now_ms(signable->s3);
    struct s3_signature signature;
    s3_sign(&keys, &signing, &signature);
    json_t *headers = json_pack("{s:[s],s:[s],s:[s]}", "Authorization", signature.authorization,
                                "X-Amz-Date", signature.date, HASH_HEADER, signing.payload_hash);
    if (*keys.token)
        json_object_set_new(headers, "X-Amz-Security-Token", json_pack("[s]", keys.token));
    *out = json_pack("{s:s,s:o}", "uri", signable->url, "headers", headers);
    free(signature.authorization);
    return true;
}
