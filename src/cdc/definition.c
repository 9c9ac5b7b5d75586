#include "cdc/definition.h"

#include "catalog/catalog.h"
#include "cdc/url.h"
#include "iceberg/json.h"

enum { RULE_BYTES_MAX = 1024 };

static const struct rule_kind {
    const char *member;
    char joint; /* that lies between its two parts; or 0 */
    const char *example;
} rule_kinds[] = {
    {"tables", 0, "order* or sales.*"},   {"exclude", 0, "tmp_*"},
    {"merge", '=', "orders_*=orders"},    {"key", '=', "orders=store,number"},
    {"omit", '.', "users.password_hash"}, {"partition", '=', "orders=day(created_at)"},
};

static bool read_rules(const struct rule_kind *kind, const json_t *body, json_t *definition,
                       struct error *err)
{
    const json_t *rules = json_object_get(body, kind->member);
    bool ok = !rules || (json_is_array(rules) && json_array_size(rules) <= CDC_RULES_MAX);
    for (size_t i = 0; ok && i < json_array_size(rules); i++) {
        const char *rule = json_string_value(json_array_get(rules, i));
        const char *joint = rule && kind->joint ? strrchr(rule, kind->joint) : NULL;
        ok = rule && *rule && strlen(rule) <= RULE_BYTES_MAX &&
             (!kind->joint || (joint && joint > rule && joint[1]));
    }
    json_object_set_new(definition, kind->member, rules ? json_deep_copy(rules) : json_array());
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" must be up to %d rules of up to %d bytes", kind->member,
              CDC_RULES_MAX, RULE_BYTES_MAX);
    return error_hint(err, "Write one as %s.", kind->example);
}

static bool read_sources(const json_t *given, struct arena *arena, json_t *definition,
                         json_t *passwords, struct error *err)
{
    if (json_array_size(given) == 0 || json_array_size(given) > CDC_SOURCES_MAX)
        return error_set(err, ERROR_INVALID, "\"sources\" must be 1 to %d URLs", CDC_SOURCES_MAX);
    json_t *sources = json_object_get(definition, "sources");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *text = json_string_value(json_array_get(given, i));
        struct cdc_url url;
        TRY(cdc_url_parse(text ? text : "", arena, &url, err));
        if (url.password && json_object_get(definition, "password_file"))
            return error_set(err, ERROR_INVALID, "there is a password in a URL, and a file for it");
        for (size_t before = 0; before < i; before++)
            if (strcmp(json_string_value(json_array_get(sources, before)), url.shown) == 0)
                return error_set(err, ERROR_INVALID, "%s is given twice", url.shown);
        json_array_append_new(sources, json_string(url.shown));
        json_array_append_new(passwords, url.password ? json_string(url.password) : json_null());
    }
    return true;
}

static bool check_settings(json_t *settings, const json_t *node_defaults, struct error *err)
{
    static const char *const of_job[] = {SETTING_CDC,   SETTING_LOADING, SETTING_MIRROR,
                                         SETTING_TABLE, "tarn.columns",  "tarn.format",
                                         "tarn.key",    "tarn.evolve",   "tarn.sequence",
                                         "tarn.merge",  "tarn.aggregate"};
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value) {
        bool is_free = json_is_string(value);
        for (size_t i = 0; i < ARRAY_COUNT(of_job); i++)
            is_free &= strcmp(name, of_job[i]) != 0;
        if (!is_free) {
            error_set(err, ERROR_INVALID, "\"%s\" is not a string, or not yours to set", name);
            return error_hint(err, "The database decides a table's columns. --key gives a key.");
        }
    }
    json_t *checked = NULL;
    bool ok = settings_for_new_topic("", settings, node_defaults, &checked, err);
    json_decref(checked);
    return ok;
}

/* An empty list is left out, so that a definition from before there were such rules stays equal. */
static bool check_partitioning(json_t *definition, struct error *err)
{
    if (json_array_size(json_object_get(definition, "partition")) == 0)
        json_object_del(definition, "partition");
    else if (json_object_get(json_object_get(definition, "settings"), "tarn.partition-by"))
        return error_set(err, ERROR_INVALID, "--partition does not go with tarn.partition-by");
    return true;
}

static bool check_names(const json_t *definition, struct arena *arena, struct error *err)
{
    const char *space = json_text_at(definition, "namespace");
    const char *file = json_text_at(definition, "password_file");
    const json_t *merges = json_object_get(definition, "merge");
    if (!*space || strchr(space, '.') ||
        !catalog_check_name(bytes_of(arena_printf(arena, "%s.t", space)), err)) {
        error_set(err, ERROR_INVALID, "\"%.120s\" cannot be the tables' namespace", space);
        return error_hint(err, "Give --namespace letters, digits, hyphens and underscores.");
    }
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const char *table = strrchr(json_string_value(json_array_get(merges, i)), '=') + 1;
        if (!catalog_check_name(bytes_of(arena_printf(arena, "%s.%s", space, table)), err))
            return error_wrap(err, "--merge");
    }
    return !file || file[0] == '/' ||
           error_set(err, ERROR_INVALID, "the password's file needs an absolute path");
}

bool cdc_read_definition(const char *name, json_t *body, const json_t *node_defaults, json_t **out,
                         json_t **passwords, struct error *err)
{
    const char *space = name;
    const char *file = NULL;
    const char *shard_column = NULL;
    json_t *sources = NULL;
    json_t *settings = NULL;
    json_int_t chunk_rows = 0;
    if (json_unpack(body, "{s:o, s?s, s?s, s?s, s?I, s?o}", "sources", &sources, "namespace",
                    &space, "password_file", &file, "shard_column", &shard_column, "chunk_rows",
                    &chunk_rows, "settings", &settings) != 0 ||
        (settings && !json_is_object(settings)) || (shard_column && !*shard_column) ||
        chunk_rows < 0 || chunk_rows > CDC_CHUNK_ROWS_MAX) {
        error_set(err, ERROR_INVALID, "the request does not describe a database to follow");
        return error_hint(err, "\"sources\" is needed; /api/v1/openapi.json has the types.");
    }
    *passwords = json_array();
    *out = json_pack("{s:[], s:s, s:s*, s:s*, s:I, s:o}", "sources", "namespace", space,
                     "password_file", file, "shard_column", shard_column, "chunk_rows", chunk_rows,
                     "settings", settings ? json_deep_copy(settings) : json_object());
    struct arena arena = {0};
    bool ok = read_sources(sources, &arena, *out, *passwords, err);
    for (size_t i = 0; ok && i < ARRAY_COUNT(rule_kinds); i++)
        ok = read_rules(&rule_kinds[i], body, *out, err);
    ok = ok && check_partitioning(*out, err) && check_names(*out, &arena, err) &&
         check_settings(settings, node_defaults, err);
    arena_free(&arena);
    return ok;
}

bool cdc_check_replacement(const json_t *before, const json_t *after, struct error *err)
{
    const json_t *had = json_object_get(before, "sources");
    const json_t *has = json_object_get(after, "sources");
    if (json_array_size(has) >= json_array_size(had))
        return true;
    error_set(err, ERROR_INVALID, "the job follows %zu servers, and cannot let one go",
              json_array_size(had));
    return error_hint(err, "Keep the URLs in their order, or drop the job and make it again.");
}
