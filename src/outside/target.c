#include "outside/target.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

#include "base/nearest.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define WAREHOUSE_QUERY "warehouse="
#define HIVE_PORT "9083"

enum {
    NAME_BYTES_MAX = 64,
    URI_BYTES_MAX = 2048,
    TIMEOUT_SECONDS_DEFAULT = 30,
    TIMEOUT_SECONDS_MAX = 90,
};

enum option_use { FOR_REST = 1, FOR_HIVE = 2, FOR_BOTH = FOR_REST | FOR_HIVE };

static const struct option {
    const char *name;
    enum option_use use;
} options[] = {
    {"uri", FOR_BOTH},        {"timeout-seconds", FOR_BOTH},
    {"ca-file", FOR_BOTH},    {"warehouse", FOR_REST},
    {"token", FOR_REST},      {"token-file", FOR_REST},
    {"credential", FOR_REST}, {"oauth2-server-uri", FOR_REST},
    {"scope", FOR_REST},      {"user", FOR_HIVE},
    {"locks", FOR_HIVE},      {"tls", FOR_HIVE},
};

static bool is_name(const char *text, size_t size)
{
    return size > 0 && size <= NAME_BYTES_MAX && strspn(text, NAME_CHARACTERS) >= size;
}

static bool refuse_target(struct error *err)
{
    error_set(err, ERROR_INVALID, "the value names no catalog");
    return error_hint(err, "Write https://HOST/PATH?warehouse=NAME, thrift://HOST:PORT, or the "
                           "NAME of the node's catalog.NAME.uri.");
}

/* NULL if the URL lacks that part. */
static const char *part_of(CURLU *url, CURLUPart part, unsigned flags, struct arena *arena)
{
    char *text = NULL;
    if (curl_url_get(url, part, &text, flags) != CURLUE_OK)
        return NULL;
    const char *copy = arena_strdup(arena, text);
    curl_free(text);
    return copy;
}

static bool read_url(CURLU *url, struct arena *arena, struct target *out, struct error *err)
{
    const char *scheme = part_of(url, CURLUPART_SCHEME, 0, arena);
    const char *host = part_of(url, CURLUPART_HOST, 0, arena);
    const char *port = part_of(url, CURLUPART_PORT, 0, arena);
    const char *path = part_of(url, CURLUPART_PATH, 0, arena);
    const char *query = part_of(url, CURLUPART_QUERY, 0, arena);
    if (!scheme || !host || !path)
        return refuse_target(err);
    out->is_hive = strcmp(scheme, "thrift") == 0;
    if (part_of(url, CURLUPART_USER, 0, arena) || part_of(url, CURLUPART_FRAGMENT, 0, arena) ||
        (query && (out->is_hive || strchr(query, '&') ||
                   strncmp(query, WAREHOUSE_QUERY, strlen(WAREHOUSE_QUERY)) != 0))) {
        error_set(err, ERROR_INVALID,
                  "a catalog's URI takes no user or password, and no parameter but a REST "
                  "catalog's warehouse");
        return error_hint(err, "Give the node catalog.NAME.uri with catalog.NAME.token or "
                               "catalog.NAME.credential, and use NAME for the catalog.");
    }
    size_t path_size = strlen(path);
    while (path_size > 0 && path[path_size - 1] == '/')
        path_size--;
    if (out->is_hive ? path_size > 0 : strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0)
        return refuse_target(err);
    if (out->is_hive && !port)
        port = HIVE_PORT;
    out->uri = arena_printf(arena, "%s://%s%s%s%.*s", scheme, host, port ? ":" : "",
                            port ? port : "", (int)path_size, path);
    if (!query)
        return true;
    if (!(query = part_of(url, CURLUPART_QUERY, CURLU_URLDECODE, arena)))
        return refuse_target(err);
    out->warehouse = query + strlen(WAREHOUSE_QUERY);
    return true;
}

static bool read_uri(const char *text, struct arena *arena, struct target *out, struct error *err)
{
    CURLU *url = curl_url();
    bool ok = strlen(text) <= URI_BYTES_MAX &&
                      curl_url_set(url, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK
                  ? read_url(url, arena, out, err)
                  : refuse_target(err);
    curl_url_cleanup(url);
    return ok;
}

static const char *text_of(const json_t *catalog, const char *option, struct arena *arena)
{
    const char *text = json_string_value(json_object_get(catalog, option));
    return text ? arena_strdup(arena, text) : NULL;
}

static bool read_flag(const json_t *catalog, const char *option, bool *out, struct error *err)
{
    const char *text = json_string_value(json_object_get(catalog, option));
    if (!text)
        return true;
    *out = strcasecmp(text, "true") == 0;
    return *out || strcasecmp(text, "false") == 0 ||
           error_set(err, ERROR_INVALID, "%s is neither true nor false", option);
}

static bool read_timeout(const char *text, long *out_ms, struct error *err)
{
    if (!text)
        return true;
    char *end = NULL;
    long seconds = strtol(text, &end, 10);
    if (*end || seconds < 1 || seconds > TIMEOUT_SECONDS_MAX)
        return error_set(err, ERROR_INVALID, "timeout-seconds is not a number from 1 to %d",
                         TIMEOUT_SECONDS_MAX);
    *out_ms = seconds * 1000;
    return true;
}

static bool read_options(const json_t *catalog, struct arena *arena, struct target *out,
                         struct error *err)
{
    const char *uri = text_of(catalog, "uri", arena);
    if (!uri)
        return error_set(err, ERROR_INVALID, "it has no uri");
    TRY(read_uri(uri, arena, out, err));
    for (size_t i = 0; i < ARRAY_COUNT(options); i++)
        if (json_object_get(catalog, options[i].name) &&
            !(options[i].use & (out->is_hive ? FOR_HIVE : FOR_REST)))
            return error_set(err, ERROR_INVALID, "%s is not for %s", options[i].name,
                             out->is_hive ? "a Hive Metastore" : "a REST catalog");
    if (json_object_get(catalog, "warehouse"))
        out->warehouse = text_of(catalog, "warehouse", arena);
    out->token = text_of(catalog, "token", arena);
    out->token_file = text_of(catalog, "token-file", arena);
    out->credential = text_of(catalog, "credential", arena);
    out->scope = text_of(catalog, "scope", arena);
    out->oauth_uri = text_of(catalog, "oauth2-server-uri", arena);
    out->ca_file = text_of(catalog, "ca-file", arena);
    out->user = text_of(catalog, "user", arena);
    if (!!out->token + !!out->token_file + !!out->credential > 1)
        return error_set(err, ERROR_INVALID,
                         "it has more than one of token, token-file and credential");
    struct target server = {0};
    if (out->oauth_uri && (!read_uri(out->oauth_uri, arena, &server, err) || server.is_hive))
        return error_set(err, ERROR_INVALID, "oauth2-server-uri is not a plain http or https URL");
    return read_flag(catalog, "locks", &out->uses_locks, err) &&
           read_flag(catalog, "locks", &out->needs_locks, err) &&
           read_flag(catalog, "tls", &out->uses_tls, err) &&
           read_timeout(text_of(catalog, "timeout-seconds", arena), &out->timeout_ms, err);
}

bool target_resolve(const char *text, const json_t *named, struct arena *arena, struct target *out,
                    struct error *err)
{
    *out = (struct target){.uses_locks = true, .timeout_ms = TIMEOUT_SECONDS_DEFAULT * 1000L};
    if (!is_name(text, strlen(text)))
        return read_uri(text, arena, out, err);
    const json_t *catalog = json_object_get(named, text);
    if (catalog)
        return read_options(catalog, arena, out, err) || error_wrap(err, "catalog \"%s\"", text);
    error_set(err, ERROR_INVALID, "the node has no catalog \"%s\"", text);
    return error_hint(err, "Start it with --set catalog.%s.uri=URI, or give a URI for the name.",
                      text);
}

static bool can_resolve(const char *text, const json_t *named, struct error *err)
{
    struct arena arena = {0};
    bool ok = target_resolve(text, named, &arena, &(struct target){0}, err);
    arena_free(&arena);
    return ok;
}

bool target_check(const char *text, struct error *err)
{
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        error_set(err, ERROR_INVALID, "the value names no catalog");
        return error_hint(err, "Give a catalog's URI or name to publish there, or none to stop.");
    }
    return is_name(text, strlen(text)) || can_resolve(text, NULL, err);
}

bool target_check_all(const json_t *named, struct error *err)
{
    const char *name = NULL;
    const json_t *catalog = NULL;
    json_object_foreach((json_t *)named, name, catalog)
        TRY(can_resolve(name, named, err));
    return true;
}

static bool check_option(const char *option, struct error *err)
{
    struct nearest nearest = {.typed = option};
    for (size_t i = 0; i < ARRAY_COUNT(options); i++) {
        if (strcmp(options[i].name, option) == 0)
            return true;
        nearest_offer(&nearest, options[i].name);
    }
    error_set(err, ERROR_INVALID, "a catalog has no option \"%.80s\"", option);
    return error_hint(err, "The nearest valid one is \"%s\".", nearest.best);
}

bool target_set(json_t *named, const char *setting, const char *value, struct error *err)
{
    const char *name = setting + strlen(TARGET_SETTING_PREFIX);
    size_t size = strcspn(name, ".");
    if (!name[size] || !is_name(name, size) || strncasecmp(name, "none.", size + 1) == 0) {
        error_set(err, ERROR_INVALID, "\"%.255s\" is not catalog.NAME.OPTION", setting);
        return error_hint(err,
                          "A NAME has up to %d letters, digits, \"_\" and \"-\", and is not none.",
                          NAME_BYTES_MAX);
    }
    const char *option = name + size + 1;
    TRY(check_option(option, err) || error_wrap(err, "%.255s", setting));
    if (!json_object_getn(named, name, size))
        json_object_setn_new(named, name, size, json_object());
    json_t *catalog = json_object_getn(named, name, size);
    if (!*value)
        json_object_del(catalog, option);
    else if (json_object_set_new(catalog, option, json_string(value)) != 0)
        return error_set(err, ERROR_INVALID, "%s: the text is not UTF-8", setting);
    return true;
}
