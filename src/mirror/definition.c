#include "mirror/definition.h"

#include <fnmatch.h>

#include "catalog/catalog.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum { TEXT_BYTES_MAX = 4096 };

static bool has_only(const char *text, const char *characters, size_t size_max)
{
    return *text && !text[strspn(text, characters)] && strlen(text) <= size_max;
}

/* The errors quote nothing, since a password may have been typed there. */
static bool check_places(const char *brokers, const char *file, const char *registry,
                         struct error *err)
{
    if (!has_only(brokers, NAME_CHARACTERS ":,[]", TEXT_BYTES_MAX)) {
        error_set(err, ERROR_INVALID, "the brokers are not a list of HOST:PORT");
        return error_hint(err, "Write kafka1:9092,kafka2:9092. TLS and SASL go in --config.");
    }
    if (file && (file[0] != '/' || strlen(file) > TEXT_BYTES_MAX))
        return error_set(err, ERROR_INVALID, "the config file needs an absolute path");
    if (registry &&
        (strpbrk(registry, "@?# ") || strlen(registry) > TEXT_BYTES_MAX ||
         (strncmp(registry, "http://", 7) != 0 && strncmp(registry, "https://", 8) != 0))) {
        error_set(err, ERROR_INVALID, "the registry is not a plain http or https URL");
        return error_hint(err, "Its password goes in --config, as basic.auth.user.info.");
    }
    return true;
}

static bool check_globs(const json_t *globs, const char *name, struct error *err)
{
    bool ok = !globs || (json_is_array(globs) && json_array_size(globs) <= MIRROR_GLOBS_MAX);
    for (size_t i = 0; ok && i < json_array_size(globs); i++) {
        const char *glob = json_string_value(json_array_get(globs, i));
        ok = glob && has_only(glob, NAME_CHARACTERS "*?[]!", TOPIC_NAME_BYTES_MAX);
    }
    if (ok)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" must be up to %d globs of topics", name,
              MIRROR_GLOBS_MAX);
    return error_hint(err, "Write one as 'shop.*' or 'clicks-[0-9]'.");
}

static bool check_settings(json_t *settings, const json_t *node_defaults, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
        if (!json_is_string(value) || strcmp(name, SETTING_MIRROR) == 0)
            return error_set(err, ERROR_INVALID, "\"%s\" is not a string, or not yours to set",
                             name);
    json_t *checked = NULL;
    bool ok = settings_for_new_topic("", settings, node_defaults, &checked, err);
    json_decref(checked);
    return ok;
}

bool mirror_read_definition(json_t *body, const json_t *node_defaults, json_t **out,
                            struct error *err)
{
    const char *brokers = NULL;
    const char *file = NULL;
    const char *registry = NULL;
    json_t *topics = NULL;
    json_t *exclude = NULL;
    json_t *settings = NULL;
    int skips_lost = 0;
    if (json_unpack(body, "{s:s, s?s, s?s, s?o, s?o, s?o, s?b}", "brokers", &brokers, "config_file",
                    &file, "registry", &registry, "topics", &topics, "exclude", &exclude,
                    "settings", &settings, "skip_lost", &skips_lost) != 0 ||
        (settings && !json_is_object(settings))) {
        error_set(err, ERROR_INVALID, "the request does not describe a mirror");
        return error_hint(err, "\"brokers\" is needed; /api/v1/openapi.json has the types.");
    }
    TRY(check_places(brokers, file, registry, err) && check_globs(topics, "topics", err) &&
        check_globs(exclude, "exclude", err) && check_settings(settings, node_defaults, err));
    *out = json_pack("{s:s, s:o, s:o, s:o, s:b, s:s*, s:s*}", "brokers", brokers, "topics",
                     json_array_size(topics) ? json_deep_copy(topics) : json_pack("[s]", "*"),
                     "exclude", exclude ? json_deep_copy(exclude) : json_array(), "settings",
                     settings ? json_deep_copy(settings) : json_object(), "skip_lost", skips_lost,
                     "config_file", file, "registry", registry);
    return true;
}

static bool matches_any(const json_t *globs, const char *topic, bool needs_underscore)
{
    for (size_t i = 0; i < json_array_size(globs); i++) {
        const char *glob = json_string_value(json_array_get(globs, i));
        if ((!needs_underscore || glob[0] == '_') && fnmatch(glob, topic, 0) == 0)
            return true;
    }
    return false;
}

bool mirror_wants(const json_t *definition, const char *topic)
{
    /* A broker's own, and those that only tarn writes. */
    static const char *const never[] = {"__consumer_offsets",  "__transaction_state",
                                        "__share_group_state", "*" DEAD_LETTERS_SUFFIX,
                                        "*" CHANGELOG_SUFFIX,  "_[Tt][Aa][Rr][Nn].*"};
    for (size_t i = 0; i < ARRAY_COUNT(never); i++)
        TRY(fnmatch(never[i], topic, 0) != 0);
    return matches_any(json_object_get(definition, "topics"), topic, topic[0] == '_') &&
           !matches_any(json_object_get(definition, "exclude"), topic, false);
}
