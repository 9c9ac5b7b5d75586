#include "pg/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "catalog/time_zone.h"
#include "sql/postgres/message.h"
#include "sql/text.h"

enum { SETTINGS_MAX = 100, SETTING_BYTES_MAX = 1024 };

static const struct known {
    const char *name;
    const char *value;
    /* Unless NULL it keeps its value, and takes only these words for it, which spaces surround. */
    const char *spellings;
    bool is_reported;
} knowns[] = {
    {"application_name", "", NULL, true},
    {"bytea_output", "hex", " hex ", false},
    {"client_encoding", "UTF8", " utf8 utf-8 'utf-8' unicode sql_ascii ", true},
    {"DateStyle", "ISO, MDY", " iso ", true},
    {"default_transaction_isolation", "read committed", NULL, false},
    {"default_transaction_read_only", "on", " on off true false ", true},
    {"extra_float_digits", "1", NULL, false},
    {"integer_datetimes", "on", "", true},
    {"IntervalStyle", "postgres", " postgres ", true},
    {"is_superuser", "off", "", true},
    {"max_identifier_length", "1024", "", false},
    {"max_index_keys", "32", "", false},
    {"role", "none", " none ", false},
    {"search_path", "\"default\", *", NULL, false},
    {"server_encoding", "UTF8", "", true},
    {"server_version", "15.0 (tarn " TARN_VERSION ")", "", true},
    {"server_version_num", "150000", "", false},
    {"standard_conforming_strings", "on", " on true ", true},
    {"statement_timeout", "0", NULL, false},
    {"TimeZone", "UTC", NULL, true},
    {"transaction_isolation", "read committed", " read ", false},
    {"transaction_read_only", "on", " on off true false ", false},
};

static const struct known *find_known(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(knowns); i++)
        if (strcasecmp(knowns[i].name, name) == 0)
            return &knowns[i];
    return NULL;
}

static char *to_lower(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

void pg_settings_init(struct pg_settings *settings)
{
    *settings = (struct pg_settings){.start = json_object(), .reported = json_object()};
    for (size_t i = 0; i < ARRAY_COUNT(knowns); i++) {
        char *name = to_lower(mem_strdup(knowns[i].name));
        json_object_set_new(settings->start, name, json_string(knowns[i].value));
        free(name);
    }
    settings->now = json_copy(settings->start);
}

void pg_settings_free(struct pg_settings *settings)
{
    json_decref(settings->now);
    json_decref(settings->start);
    json_decref(settings->reported);
    json_decref(settings->before);
    json_decref(settings->lasting);
}

const char *pg_settings_get(const struct pg_settings *settings, const char *name)
{
    return json_string_value(json_object_get(settings->now, name));
}

const char *pg_settings_spell(const char *name)
{
    const struct known *known = find_known(name);
    return known ? known->name : name;
}

/* ---- Changing ---- */

/* -1 if it is no duration. */
static int64_t read_timeout_ms(const char *text)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"", 1}, {"ms", 1}, {"s", 1000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    char *end = NULL;
    long count = strtol(text, &end, 10);
    for (size_t i = 0; end > text && count >= 0 && count <= INT32_MAX && i < ARRAY_COUNT(units);
         i++)
        if (strcmp(text_skip_blank(end), units[i].name) == 0)
            return count * units[i].ms;
    return -1;
}

static bool check_spelling(const struct known *known, const char *value, struct error *err)
{
    char *word = to_lower(mem_printf(" %.*s ", (int)strcspn(value, ", "), value));
    bool ok = strstr(known->spellings, word);
    free(word);
    return ok ||
           error_set(err, ERROR_UNSUPPORTED, "%s is always %s here", known->name, known->value);
}

static bool check(const struct pg_settings *settings, const char *name, const char *value,
                  struct error *err)
{
    if (strlen(name) + strlen(value) > SETTING_BYTES_MAX ||
        (json_object_size(settings->now) >= SETTINGS_MAX && !json_object_get(settings->now, name)))
        return error_set(err, ERROR_LIMIT, "a session can have %d settings of up to %d bytes",
                         SETTINGS_MAX, SETTING_BYTES_MAX);
    if (!utf8_valid(bytes_of(name)) || !utf8_valid(bytes_of(value)))
        return error_set(err, ERROR_INVALID, "a setting's name and value must be UTF-8");
    if (strcmp(name, "statement_timeout") == 0 && read_timeout_ms(value) < 0) {
        error_set(err, ERROR_INVALID, "\"%s\" is no statement_timeout", value);
        return error_hint(err, "Give milliseconds, or a duration such as '30s' or '5min'.");
    }
    if (strcmp(name, "timezone") != 0 ||
        (isalpha((unsigned char)*value) && time_zone_check(value, err)))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is not the name of a time zone", value);
    return error_hint(err, "SELECT name FROM pg_timezone_names() lists them.");
}

static void put(json_t *object, const char *name, json_t *value)
{
    if (value)
        json_object_set(object, name, value);
    else
        json_object_del(object, name);
}

/* Takes `now`. */
static void replace(struct pg_settings *settings, json_t *now)
{
    json_decref(settings->now);
    settings->now = now;
    settings->timeout_ms = read_timeout_ms(pg_settings_get(settings, "statement_timeout"));
}

bool pg_settings_set(struct pg_settings *settings, const char *name, const char *value,
                     bool is_local, struct error *err)
{
    if (!name) {
        replace(settings, json_copy(settings->start));
        json_object_clear(settings->lasting);
        json_object_update(settings->lasting, settings->start);
        return true;
    }
    const struct known *known = find_known(name);
    if (known && known->spellings)
        return !value || check_spelling(known, value, err);
    TRY(!value || check(settings, name, value, err));
    json_t *text = value ? json_string(value) : json_incref(json_object_get(settings->start, name));
    if (!is_local)
        put(settings->lasting, name, text);
    if (!is_local || settings->lasting)
        put(settings->now, name, text);
    json_decref(text);
    replace(settings, json_incref(settings->now));
    return true;
}

static bool start_with_options(struct pg_settings *settings, char *options, struct error *err)
{
    char *rest = NULL;
    for (char *word = strtok_r(options, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        char *equals = strchr(word, '=');
        if (!equals)
            continue;
        *equals = '\0';
        TRY(pg_settings_set(settings, to_lower(word + (*word == '-' && word[1] ? 2 : 0)),
                            equals + 1, false, err));
    }
    return true;
}

bool pg_settings_start_with(struct pg_settings *settings, const char *name, const char *value,
                            struct error *err)
{
    bool has_options = strcmp(name, "options") == 0;
    char *text = mem_strdup(has_options ? value : name);
    /* Java sends its machine's zone unasked. The client is told that it gets UTC instead. */
    bool ok = has_options ? start_with_options(settings, text, err)
                          : pg_settings_set(settings, to_lower(text), value, false, err) ||
                                strcmp(text, "timezone") == 0;
    free(text);
    json_object_update(settings->start, settings->now);
    return ok;
}

void pg_settings_begin(struct pg_settings *settings)
{
    settings->before = json_copy(settings->now);
    settings->lasting = json_copy(settings->now);
}

void pg_settings_end(struct pg_settings *settings, bool commits)
{
    replace(settings, commits ? settings->lasting : settings->before);
    json_decref(commits ? settings->before : settings->lasting);
    settings->before = settings->lasting = NULL;
}

/* ---- Telling ---- */

void pg_settings_report(struct pg_settings *settings, struct buffer *out)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(settings->now, name, value) {
        if (json_object_get(settings->reported, name) == value)
            continue;
        const struct known *known = find_known(name);
        if (!known)
            continue;
        json_object_set(settings->reported, name, value);
        if (known->is_reported) {
            size_t start = pg_begin(out, 'S');
            pg_put_string(out, known->name);
            pg_put_string(out, json_string_value(value));
            pg_end(out, start);
        }
    }
}

static json_t *split_path(const char *text)
{
    json_t *path = json_array();
    struct buffer step = {0};
    while (*text) {
        text = text_skip_blank(text);
        size_t size = *text == '"' ? (size_t)(text_token_end(text) - text) : strcspn(text, ", ");
        step.size = 0;
        text_unquote(bytes_make(text, size), &step);
        /* Tools take "public" for the schema that is always there. */
        if (step.size > 0 && strcmp(buffer_string(&step), "$user") != 0)
            json_array_append_new(path, json_string(buffer_string(&step)));
        if (strcmp(buffer_string(&step), "public") == 0)
            json_array_insert_new(path, json_array_size(path) - 1, json_string("default"));
        text += size + (text[size] != '\0');
    }
    buffer_free(&step);
    return path;
}

void pg_settings_describe(const struct pg_settings *settings, json_t *session)
{
    json_t *list = json_array();
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(settings->now, name, value) {
        json_array_append_new(
            list, json_pack("{ss sO}", "name", pg_settings_spell(name), "value", value));
    }
    json_object_update_new(session,
                           json_pack("{so ss so}", "settings", list, "time_zone",
                                     pg_settings_get(settings, "timezone"), "path",
                                     split_path(pg_settings_get(settings, "search_path"))));
}
