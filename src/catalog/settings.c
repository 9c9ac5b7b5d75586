#include "catalog/settings.h"

#include <assert.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "catalog/column_notes.h"
#include "catalog/descriptor.h"
#include "catalog/keying.h"
#include "catalog/setting_rows.h"
#include "catalog/time_zone.h"
#include "iceberg/partition.h"

enum { GZIP_LEVEL_MAX = 9 };

/* Jansson's iterators take no const, though they change nothing. */
#define EACH_SETTING(object, name, value) json_object_foreach((json_t *)(object), name, value)

union parsed {
    const char *text;
    bool boolean;
    int choice;
    int64_t quantity;
};

static const struct setting_row *find_row(const char *name)
{
    for (size_t i = 0; i < setting_row_count; i++)
        if (strcmp(setting_rows[i].name, name) == 0)
            return &setting_rows[i];
    return NULL;
}

static const struct setting_row *find_column_row(const char *name)
{
    for (const struct setting_row *row = column_setting_rows; row->name; row++)
        if (strncmp(row->name, name, strlen(row->name)) == 0)
            return row;
    return NULL;
}

static const struct later_setting *find_later(const char *name)
{
    for (const struct later_setting *later = later_settings; later->pattern; later++) {
        size_t size = strcspn(later->pattern, "*");
        if (strncmp(later->pattern, name, size) == 0 && (later->pattern[size] || !name[size]))
            return later;
    }
    return NULL;
}

const char *settings_group_guard(const char *name)
{
    size_t size = strlen(SETTING_GROUP_PREFIX);
    return strncmp(name, SETTING_GROUP_PREFIX, size) == 0 && name[size] ? name + size : NULL;
}

bool settings_publishes(const struct settings *settings)
{
    return *settings->publish && strcasecmp(settings->publish, "none") != 0;
}

bool settings_knows(const char *name)
{
    return find_row(name) || settings_group_guard(name) || find_column_row(name) ||
           find_later(name);
}

void settings_offer_names(struct nearest *nearest)
{
    for (size_t i = 0; i < setting_row_count; i++)
        nearest_offer(nearest, setting_rows[i].name);
    nearest_offer(nearest, SETTING_GROUP_PREFIX "<column>");
}

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* Whether a default of the node is one that new topics copy and existing ones never see. So is a
 * format that would key a table, or leave its key without columns. */
static bool is_for_new_topics(const char *name, const char *value, const json_t *explicit)
{
    const struct setting_row *row = find_row(name);
    if (!row)
        return settings_group_guard(name) != NULL;
    int format = 0;
    struct error ignored;
    if (strcmp(name, "tarn.format") != 0 ||
        !units_parse_choice(value, row->choices, &format, &ignored))
        return row->flags & ROW_FIXED_AT_CREATION;
    return format_is_changes((enum table_format)format) ||
           (format == FORMAT_RAW && text_of(explicit, "tarn.key"));
}

static struct setting_value resolve(const struct setting_row *row, const json_t *explicit,
                                    const json_t *node_defaults)
{
    struct setting_value setting = {row->name, row->default_value, row->default_value,
                                    row->help, row->type,          SETTING_FROM_DEFAULT};
    const char *own = text_of(explicit, row->name);
    const char *shared = text_of(node_defaults, row->name);
    if (shared && is_for_new_topics(row->name, shared, explicit))
        shared = NULL;
    if (own || shared) {
        setting.value = own ? own : shared;
        setting.source = own ? SETTING_FROM_TOPIC : SETTING_FROM_NODE;
    }
    return setting;
}

static bool parse_choice(const struct setting_row *row, const char *text, int *out,
                         struct error *err)
{
    if (units_parse_choice(text, row->choices, out, err))
        return true;
    for (const char *const *later = row->later_choices; later && *later; later++) {
        if (strcasecmp(*later, text) == 0) {
            err->code = ERROR_UNSUPPORTED;
            snprintf(err->message, sizeof err->message, "this version does not support \"%s\"",
                     text);
        }
    }
    return false;
}

static bool check_ratio(const char *text, struct error *err)
{
    char *end = NULL;
    double ratio = strtod(text, &end);
    if (end != text && !*end && ratio >= 0 && ratio <= 1)
        return true;
    error_set(err, ERROR_INVALID, "\"%.80s\" is not a ratio", text);
    return error_hint(err, "Write a number from 0 to 1, such as 0.5.");
}

static bool parse_value(const struct setting_row *row, const char *text, union parsed *out,
                        struct error *err)
{
    bool ok = true;
    switch (row->kind) {
    case VALUE_TEXT:
        out->text = text;
        ok = !row->check || row->check(text, err);
        break;
    case VALUE_BOOLEAN:
        ok = units_parse_boolean(text, &out->boolean, err);
        break;
    case VALUE_CHOICE:
        ok = parse_choice(row, text, &out->choice, err);
        break;
    case VALUE_QUANTITY:
        out->quantity = 0;
        ok = (row->flags & ROW_TAKES_NONE && strcasecmp(text, "none") == 0) ||
             units_parse_quantity(text, &row->quantity, &out->quantity, err);
        break;
    case VALUE_RATIO:
        ok = check_ratio(text, err);
        break;
    }
    return ok || error_wrap(err, "%s", row->name);
}

static bool read_values(const json_t *explicit, const json_t *node_defaults, struct settings *out,
                        struct error *err)
{
    static const size_t member_sizes[] = {
        [VALUE_TEXT] = sizeof(const char *),
        [VALUE_BOOLEAN] = sizeof(bool),
        [VALUE_CHOICE] = sizeof(int),
        [VALUE_QUANTITY] = sizeof(int64_t),
    };
    _Static_assert(sizeof(enum table_format) == sizeof(int), "a choice fills its enum");
    for (size_t i = 0; i < setting_row_count; i++) {
        const struct setting_row *row = &setting_rows[i];
        union parsed parsed = {0};
        TRY(parse_value(row, resolve(row, explicit, node_defaults).value, &parsed, err));
        if (row->member)
            memcpy((char *)out + row->member - 1, &parsed, member_sizes[row->kind]);
    }
    out->explicit = explicit;
    out->has_snapshot_age =
        text_of(explicit, SETTING_SNAPSHOT_AGE) || text_of(node_defaults, SETTING_SNAPSHOT_AGE);
    const char *encoding = "tarn.decimal-encoding";
    if (out->format == FORMAT_DEBEZIUM && !text_of(explicit, encoding) &&
        !text_of(node_defaults, encoding))
        out->decimal_encoding = DECIMAL_UNKNOWN;
    return true;
}

int64_t settings_quantity(const struct settings *settings, const json_t *node_defaults,
                          const char *name)
{
    const struct setting_row *row = find_row(name);
    assert(row && row->kind == VALUE_QUANTITY);
    union parsed parsed = {0};
    struct error ignored; /* The settings have been read. */
    parse_value(row, resolve(row, settings->explicit, node_defaults).value, &parsed, &ignored);
    return parsed.quantity;
}

static bool level_suits_codec(const struct settings *settings)
{
    return settings->codec != TABLE_CODEC_GZIP || settings->compression_level <= GZIP_LEVEL_MAX;
}

bool settings_read(const json_t *explicit, const json_t *node_defaults, struct settings *out,
                   struct error *err)
{
    TRY(read_values(explicit, node_defaults, out, err));
    if (!level_suits_codec(out)) /* One is the table's, and the other a newer default. */
        out->compression_level = GZIP_LEVEL_MAX;
    return true;
}

static bool refuse_unknown(const char *name, struct error *err)
{
    struct nearest nearest = {.typed = name};
    settings_offer_names(&nearest);
    error_set(err, ERROR_INVALID, "unknown setting \"%s\"", name);
    return error_hint(err, "The nearest valid name is \"%s\".", nearest.best);
}

static bool check_name(const char *name, struct error *err)
{
    size_t size = strlen(name);
    if (size > SETTING_NAME_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "setting \"%.40s...\" has a name of over %d bytes", name,
                         SETTING_NAME_BYTES_MAX);
    if (size == 0 || strchr(" \t\r\n", name[0]) || strchr(" \t\r\n", name[size - 1])) {
        error_set(err, ERROR_INVALID, "\"%s\" cannot name a setting", name);
        return error_hint(err, "Write NAME=VALUE, with no spaces around the name.");
    }
    const struct later_setting *later = find_later(name);
    if (later) {
        error_set(err, ERROR_UNSUPPORTED, "%s: this version does not %s", name, later->lacks);
        return error_hint(err, "Leave the setting out.");
    }
    return strncasecmp(name, "tarn.", 5) != 0 || settings_knows(name) || refuse_unknown(name, err);
}

static bool check_entry(const char *name, const json_t *value, struct error *err)
{
    TRY(check_name(name, err));
    if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value)) {
        error_set(err, ERROR_INVALID, "%s: the value is not text", name);
        return error_hint(err, "Give each value as a string, with no NUL in it.");
    }
    if (json_string_length(value) > SETTING_VALUE_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "%s: the value has %zu bytes, and the limit is %d", name,
                         json_string_length(value), SETTING_VALUE_BYTES_MAX);
    const struct setting_row *row = find_column_row(name);
    return !row || parse_value(row, json_string_value(value), &(union parsed){0}, err);
}

static bool check_object(const json_t *object, struct error *err)
{
    if (object && !json_is_object(object))
        return error_set(err, ERROR_INVALID, "settings must be an object of names and values");
    if (json_object_size(object) > SETTINGS_COUNT_MAX)
        return error_set(err, ERROR_LIMIT, "there are %zu settings, and the limit is %d",
                         json_object_size(object), SETTINGS_COUNT_MAX);
    return true;
}

static bool check_entries(const json_t *explicit, struct error *err)
{
    TRY(check_object(explicit, err));
    const char *name = NULL;
    const json_t *value = NULL;
    size_t size = 0;
    EACH_SETTING(explicit, name, value)
    {
        TRY(check_entry(name, value, err));
        size += strlen(name) + json_string_length(value);
    }
    if (size > SETTINGS_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "the settings have %zu bytes, and the limit is %d", size,
                         SETTINGS_BYTES_MAX);
    return true;
}

bool settings_check_namespace(const json_t *properties, struct error *err)
{
    const char *name = NULL;
    const json_t *value = NULL;
    EACH_SETTING(properties, name, value)
    {
        const struct setting_row *row = find_row(name);
        if (row && row->flags & ROW_POLICY) {
            TRY(check_entry(name, value, err));
            TRY(parse_value(row, json_string_value(value), &(union parsed){0}, err));
        } else if (strncasecmp(name, "tarn.", 5) == 0) {
            TRY(check_name(name, err));
            error_set(err, ERROR_INVALID, "a namespace cannot set %s", name);
            return error_hint(err, "Set it for each table, or for the node.");
        }
    }
    return true;
}

json_t *settings_namespace_defaults(const json_t *properties, const json_t *node_defaults)
{
    json_t *defaults = node_defaults ? json_deep_copy(node_defaults) : json_object();
    for (size_t i = 0; i < setting_row_count; i++) {
        const struct setting_row *row = &setting_rows[i];
        const char *text = row->flags & ROW_POLICY ? text_of(properties, row->name) : NULL;
        struct error ignored;
        if (text && parse_value(row, text, &(union parsed){0}, &ignored))
            json_object_set_new(defaults, row->name, json_string(text));
    }
    return defaults;
}

/* Whether the column is one that the first record brings, whatever is declared. */
static bool is_added_by_tarn(const char *path)
{
    return strncasecmp(path, COLUMN_KAFKA ".", strlen(COLUMN_KAFKA ".")) == 0;
}

static bool check_declared(const struct settings *settings, const struct partition_terms *terms,
                           const struct schema *schema, struct error *err)
{
    if (settings->evolve && settings->format != FORMAT_RAW)
        return true;
    for (size_t i = 0; i < terms->count; i++) {
        const char *path = terms->items[i].path;
        if (!is_added_by_tarn(path) && !schema_find_path(schema, path)) {
            error_set(err, ERROR_INVALID, "column \"%s\" is not declared, and %s adds no columns",
                      path, settings->evolve ? "tarn.format=raw" : "tarn.evolve=false");
            return error_hint(err, "Declare it in tarn.columns.");
        }
    }
    return true;
}

static bool bind_partitioning(const struct settings *settings, const struct schema *schema,
                              struct partition_spec *spec, struct error *err)
{
    struct partition_terms terms = {0};
    bool ok = partition_terms_parse(settings->partition_by, &terms, err) &&
              partition_terms_check(&terms, schema, err) &&
              check_declared(settings, &terms, schema, err);
    if (ok)
        partition_spec_bind(&terms, schema, spec);
    partition_terms_free(&terms);
    return ok || error_wrap(err, "tarn.partition-by");
}

static bool check_event_time(const struct settings *settings, const struct schema *declared,
                             struct error *err)
{
    const struct field *field = schema_find_path(declared, settings->event_time);
    enum type_id type = field ? field->type.id : TYPE_DATE;
    if (type == TYPE_DATE || type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ)
        return true;
    error_set(err, ERROR_INVALID, "tarn.event-time: column \"%s\" holds no date or timestamp",
              settings->event_time);
    return error_hint(err, "Name another column, or declare this one as timestamptz.");
}

static bool check_lineage(const struct settings *settings, const struct schema *declared,
                          struct error *err)
{
    if (settings->format_version < 3 ||
        (!field_find_child(&declared->root, bytes_of(COLUMN_ROW_ID)) &&
         !field_find_child(&declared->root, bytes_of(COLUMN_LAST_UPDATED))))
        return true;
    error_format(err, ERROR_INVALID,
                 "tarn.columns: format 3 keeps the names " COLUMN_ROW_ID
                 " and " COLUMN_LAST_UPDATED);
    return error_hint(err, "Choose another name.");
}

bool settings_layout(const struct settings *settings, struct schema **schema,
                     struct partition_spec *spec, struct error *err)
{
    struct schema *declared = NULL;
    if (!*settings->columns)
        declared = schema_new();
    else if (!schema_parse(settings->columns, &declared, err))
        return error_wrap(err, "tarn.columns");
    if (!check_lineage(settings, declared, err) || !keying_bind(settings, declared, err) ||
        !check_event_time(settings, declared, err) ||
        !bind_partitioning(settings, declared, spec, err)) {
        schema_free(declared);
        return false;
    }
    *schema = declared;
    return true;
}

static bool check_tag_every(int64_t every_ms, struct error *err)
{
    if (every_ms == 0 || (every_ms % 1000 == 0 && 86400000 % every_ms == 0))
        return true;
    error_set(err, ERROR_INVALID, "tarn.tag-every must be whole seconds that divide a day");
    return error_hint(err, "Give a period such as 15m, 1h, 6h or 1d.");
}

bool settings_parse(const json_t *explicit, const json_t *node_defaults, struct settings *out,
                    struct error *err)
{
    *out = (struct settings){.columns = ""};
    TRY(check_entries(explicit, err) && column_notes_check(explicit, err));
    TRY(read_values(explicit, node_defaults, out, err) && descriptor_check(out, err));
    if (!time_zone_check(out->time_zone, err))
        return error_wrap(err, "tarn.time-zone");
    TRY(check_tag_every(out->tag_every_ms, err));
    if (!level_suits_codec(out)) {
        error_set(err, ERROR_INVALID, "write.parquet.compression-level: %" PRId64 " is too high",
                  out->compression_level);
        return error_hint(err, "The highest value for gzip is %d.", GZIP_LEVEL_MAX);
    }
    struct schema *schema = NULL;
    struct partition_spec spec;
    TRY(settings_layout(out, &schema, &spec, err));
    schema_free(schema);
    return true;
}

/* Kafka's clients and Iceberg's engines read these values too, and know neither "7d" nor "1GiB". */
static void respell(json_t *object, const struct setting_row *row)
{
    const char *text = text_of(object, row->name);
    union parsed parsed = {0};
    struct error ignored; /* settings_parse reports it. */
    if (!text || !parse_value(row, text, &parsed, &ignored))
        return;
    if (row->kind == VALUE_BOOLEAN)
        json_object_set_new(object, row->name, json_string(parsed.boolean ? "true" : "false"));
    else if (row->kind == VALUE_CHOICE)
        json_object_set_new(object, row->name, json_string(row->choices[parsed.choice]));
    else if (row->type == SETTING_INT || row->type == SETTING_LONG)
        json_object_set_new(object, row->name, json_sprintf("%" PRId64, parsed.quantity));
}

/* Copies each value, so that the result shares nothing with objects of other threads. */
static bool apply(json_t *object, const json_t *changes, struct error *err)
{
    TRY(check_object(changes, err));
    const char *name = NULL;
    const json_t *value = NULL;
    EACH_SETTING(changes, name, value)
    {
        if (json_is_null(value)) {
            TRY(check_name(name, err));
            json_object_del(object, name);
        } else {
            TRY(check_entry(name, value, err));
            json_object_set_new(object, name, json_deep_copy(value));
        }
    }
    return true;
}

bool settings_check_kind(bool had_table, bool has_table, struct error *err)
{
    if (had_table == has_table)
        return true;
    error_set(err, ERROR_INVALID, SETTING_TABLE " is fixed when a topic is made, and this one %s",
              had_table ? "has a table" : "is a plain stream");
    return error_hint(err, "Make another topic with " SETTING_TABLE "=%s, and produce to that.",
                      has_table ? "true" : "false");
}

/* Of settings that have been respelt. */
static bool asks_for_table(const json_t *explicit)
{
    const char *text = text_of(explicit, SETTING_TABLE);
    return !text || strcmp(text, "false") != 0;
}

/* Whoever gives a plain stream a key or columns expects rows, and must hear that none will come. */
static bool check_without_table(const json_t *changes, struct error *err)
{
    static const char *const of_topics[] = {SETTING_TABLE, "tarn.time-zone", "tarn.mirror"};
    const char *name = NULL;
    const json_t *value = NULL;
    EACH_SETTING(changes, name, value)
    {
        bool needs_table = strncmp(name, "tarn.", 5) == 0 && !json_is_null(value);
        for (size_t i = 0; i < ARRAY_COUNT(of_topics); i++)
            needs_table &= strcmp(name, of_topics[i]) != 0;
        if (needs_table) {
            error_set(err, ERROR_INVALID, "%s is for tables, and a plain stream has none", name);
            return error_hint(err, "Leave it out, or make a topic with " SETTING_TABLE "=true.");
        }
    }
    return true;
}

static bool combine(const json_t *explicit, const json_t *changes, const json_t *node_defaults,
                    json_t **out, struct error *err)
{
    json_t *result = json_object();
    struct settings settings;
    if (!apply(result, explicit, err) || !apply(result, changes, err) ||
        !settings_parse(result, node_defaults, &settings, err) ||
        (explicit && !settings.has_table && !check_without_table(changes, err))) {
        json_decref(result);
        return false;
    }
    for (size_t i = 0; i < setting_row_count; i++)
        respell(result, &setting_rows[i]);
    *out = result;
    return true;
}

bool settings_apply_changes(const json_t *explicit, const json_t *changes,
                            const json_t *node_defaults, json_t **out, struct error *err)
{
    json_t *result = NULL;
    TRY(combine(explicit, changes, node_defaults, &result, err));
    if (explicit && !settings_check_kind(asks_for_table(explicit), asks_for_table(result), err)) {
        json_decref(result);
        return false;
    }
    const struct setting_row *version = find_row("format-version");
    if (explicit &&
        strcmp(resolve(version, explicit, NULL).value, resolve(version, result, NULL).value) != 0) {
        json_decref(result);
        error_format(err, ERROR_INVALID, "format-version is fixed when a table is made");
        return error_hint(err, "Make a new table with the version that you want.");
    }
    *out = result;
    return true;
}

/* The internal topics whose records Kafka Streams deletes once read, or leaves to retention. A
 * table would keep them for ever, and replay them into every store that is restored. */
static bool is_passing_streams_topic(const char *topic, const json_t *given)
{
    static const struct {
        const char *pattern;
        const char *cleanup_policy; /* NULL for any */
    } kinds[] = {
        {"*-repartition", NULL},
        {"*-KTABLE-FK-JOIN-SUBSCRIPTION-*-topic", NULL},
        {"*-subscription-registration-topic", NULL},
        {"*-subscription-response-topic", NULL},
        {"*-changelog", "compact,delete"}, /* windows and sessions */
        {"*-store-changelog", "delete"},   /* joins of two streams */
    };
    const char *policy = json_string_value(json_object_get(given, "cleanup.policy"));
    for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
        if (fnmatch(kinds[i].pattern, topic, 0) == 0 &&
            (!kinds[i].cleanup_policy || (policy && strcmp(policy, kinds[i].cleanup_policy) == 0)))
            return true;
    return false;
}

static bool asks_for_compaction(const json_t *given)
{
    const struct setting_row *row = find_row("cleanup.policy");
    const char *text = text_of(given, row->name);
    int policy = CLEANUP_DELETE;
    struct error ignored;
    return text && parse_choice(row, text, &policy, &ignored) && policy == CLEANUP_COMPACT;
}

bool settings_for_new_topic(const char *topic, const json_t *given, const json_t *node_defaults,
                            json_t **out, struct error *err)
{
    json_t *inherited = json_object();
    const char *name = NULL;
    const json_t *value = NULL;
    EACH_SETTING(node_defaults, name, value)
    {
        if (is_for_new_topics(name, json_string_value(value), NULL))
            json_object_set_new(inherited, name, json_deep_copy(value));
    }
    if (is_passing_streams_topic(topic, given))
        json_object_set_new(inherited, SETTING_TABLE, json_string("false"));
    if (asks_for_compaction(given)) /* Only a table does that. */
        json_object_del(inherited, SETTING_TABLE);
    bool ok = combine(inherited, given, node_defaults, out, err);
    json_decref(inherited);
    return ok;
}

/* Adds the sequence groups and plain properties of `object` that `overrides` lacks, and returns
 * the new end. */
static struct setting_value *describe_plain(const json_t *object, const json_t *overrides,
                                            enum setting_source source, struct setting_value *next)
{
    const char *name = NULL;
    const json_t *value = NULL;
    EACH_SETTING(object, name, value)
    {
        bool is_group = settings_group_guard(name) != NULL;
        if (is_group && source == SETTING_FROM_NODE)
            continue;
        if (!find_row(name) && !json_object_get(overrides, name) && json_is_string(value))
            *next++ = (struct setting_value){.name = name,
                                             .value = json_string_value(value),
                                             .help = is_group ? SETTING_GROUP_HELP : "",
                                             .type = SETTING_STRING,
                                             .source = source};
    }
    return next;
}

struct setting_value *settings_describe(const json_t *explicit, const json_t *node_defaults,
                                        size_t *count)
{
    size_t most = setting_row_count + json_object_size(explicit) + json_object_size(node_defaults);
    struct setting_value *values = mem_zalloc(most, sizeof *values);
    struct setting_value *next = values;
    for (size_t i = 0; i < setting_row_count; i++)
        *next++ = resolve(&setting_rows[i], explicit, node_defaults);
    next = describe_plain(explicit, NULL, SETTING_FROM_TOPIC, next);
    next = describe_plain(node_defaults, explicit, SETTING_FROM_NODE, next);
    *count = (size_t)(next - values);
    return values;
}

json_t *settings_properties(const json_t *explicit, const json_t *node_defaults)
{
    json_t *properties = json_object();
    size_t count = 0;
    struct setting_value *values = settings_describe(explicit, node_defaults, &count);
    for (size_t i = 0; i < count; i++) {
        unsigned flags = i < setting_row_count ? setting_rows[i].flags : 0;
        bool is_set = values[i].source != SETTING_FROM_DEFAULT;
        if (flags & ROW_ALWAYS_A_PROPERTY || (is_set && !(flags & ROW_NEVER_A_PROPERTY)))
            json_object_set_new(properties, values[i].name, json_string(values[i].value));
    }
    free(values);
    return properties;
}
