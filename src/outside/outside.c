#include <stdlib.h>
#include <sys/param.h>

#include "outside/internal.h"

enum { CONNECT_TIMEOUT_MS = 10000 };

bool outside_open(const char *target, const json_t *named, struct outside **out, struct error *err)
{
    struct outside *outside = mem_zalloc(1, sizeof *outside);
    if (!target_resolve(target, named, &outside->arena, &outside->target, err)) {
        outside_close(outside);
        return false;
    }
    outside->kind = outside->target.is_hive ? &hive_kind : &rest_kind;
    *out = outside;
    return true;
}

void outside_close(struct outside *outside)
{
    if (!outside)
        return;
    curl_easy_cleanup(outside->curl);
    free(outside->root);
    free(outside->separator);
    free(outside->token);
    arena_free(&outside->arena);
    free(outside);
}

void outside_prepare(const struct target *target, CURL *curl, const char *url)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, MIN(target->timeout_ms, CONNECT_TIMEOUT_MS));
    if (target->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, target->ca_file);
}

bool outside_unreachable(const char *uri, CURLcode code, struct error *err)
{
    error_set(err, ERROR_UNAVAILABLE, "no answer from %s: %s", uri, curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return error_hint(err, "Give the certificate of its authority as catalog.NAME.ca-file.");
    return error_hint(err, "Check that the catalog is running, and its address.");
}

char *outside_space_parse(const char *dotted)
{
    char *space = mem_strdup(dotted);
    for (char *dot = space; (dot = strchr(dot, '.'));)
        *dot = OUTSIDE_LEVEL_SEPARATOR;
    return space;
}

void outside_table_free(struct outside_table *table)
{
    free(table->location);
    json_decref(table->metadata);
    json_decref(table->properties);
    *table = (struct outside_table){0};
}

bool outside_get(struct outside *outside, struct outside_name name, struct outside_table *out,
                 struct error *err)
{
    return outside->kind->get(outside, name, out, err);
}

bool outside_point(struct outside *outside, struct outside_name name,
                   const struct outside_pointer *pointer, struct error *err)
{
    return outside->kind->point(outside, name, pointer, err);
}

bool outside_remove(struct outside *outside, struct outside_name name, const char *expected,
                    struct error *err)
{
    return outside->kind->remove(outside, name, expected, err) || err->code == ERROR_NOT_FOUND;
}

bool outside_locate(struct outside *outside, const char *space, const char *table,
                    char **metadata_location, json_t **properties, struct error *err)
{
    char *levels = outside_space_parse(space);
    struct outside_table found = {0};
    bool ok = outside_get(outside, (struct outside_name){levels, table}, &found, err);
    if (ok && !found.location)
        ok = error_set(err, ERROR_INVALID, "\"%s.%s\" is not an Iceberg table", space, table);
    if (ok) {
        *metadata_location = mem_strdup(found.location);
        if (properties)
            *properties = json_deep_copy(found.properties);
    }
    outside_table_free(&found);
    free(levels);
    return ok;
}
