#include "catalog/reflect.h"

#include <strings.h>

#include "catalog/kept.h"
#include "catalog/keying.h"
#include "catalog/reflect_private.h"
#include "catalog/renames.h"
#include "columns/declare.h"
#include "iceberg/sort_order.h"

#define PARTITION_BY "tarn.partition-by"
#define SORT_BY "tarn.sort-by"
#define COLUMNS "tarn.columns"

/* Other engines' properties leave the rest of the room to tarn's own settings. */
enum {
    PLAIN_COUNT_MAX = SETTINGS_COUNT_MAX / 2,
    PLAIN_BYTES_MAX = SETTINGS_BYTES_MAX / 4,
};

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* ---- Properties ---- */

/* A new object with a string for each property that is set, and a null for each that is removed. */
static json_t *list_changes(const json_t *before, const json_t *after)
{
    json_t *changes = json_object();
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)before, name, value)
        if (!json_object_get(after, name))
            json_object_set_new(changes, name, json_null());
    json_object_foreach((json_t *)after, name, value)
        if (!json_equal(value, json_object_get(before, name)))
            json_object_set(changes, name, value);
    return changes;
}

void reflect_settings(const json_t *before, const json_t *after, const json_t *node_defaults,
                      struct metadata *metadata)
{
    json_t *old = settings_properties(before, node_defaults);
    json_t *new = settings_properties(after, node_defaults);
    json_t *changes = list_changes(old, new);
    const char *name;
    json_t *value;
    json_object_foreach(changes, name, value)
        metadata_set_property(metadata, name, json_string_value(value));
    json_object_foreach(new, name, value)
        if (!metadata_property(metadata, name))
            metadata_set_property(metadata, name, json_string_value(value));
    json_decref(changes);
    json_decref(new);
    json_decref(old);
}

json_t *reflect_take_keying(struct metadata *metadata)
{
    static const char *const starts[] = {"tarn.key",       "tarn.sequence", "tarn.merge",
                                         "tarn.aggregate", "tarn.format",   "cleanup.policy"};
    json_t *taken = json_object();
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)metadata_properties(metadata), name, value)
        for (size_t i = 0; i < ARRAY_COUNT(starts); i++)
            if (starts_with(name, starts[i]))
                json_object_set(taken, name, value);
    json_object_foreach(taken, name, value)
        metadata_set_property(metadata, name, NULL);
    return taken;
}

static bool is_icebergs(const char *name)
{
    return starts_with(name, "write.") || starts_with(name, "commit.") ||
           starts_with(name, "history.") || starts_with(name, "gc.");
}

/* Whether it is tarn's or Kafka's, and so a setting or an error. */
static bool is_strict(const char *name)
{
    return starts_with(name, "tarn.") || (settings_knows(name) && !is_icebergs(name));
}

static size_t count_bytes(const json_t *object)
{
    size_t size = 0;
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)object, name, value)
        size += strlen(name) + json_string_length(value);
    return size;
}

/* Makes it a setting if tarn can take it. Fails only for a value that no engine could read. */
static bool offer_property(struct reflection *reflection, const char *name, json_t *value)
{
    const char *text = json_string_value(value);
    bool is_known = settings_knows(name);
    json_t *wanted = reflection->wanted;
    if (!text || strcmp(name, "schema.name-mapping.default") == 0 ||
        json_object_size(wanted) >= (is_known ? SETTINGS_COUNT_MAX * 3 / 4 : PLAIN_COUNT_MAX) ||
        (!is_known && count_bytes(wanted) + strlen(text) > PLAIN_BYTES_MAX)) {
        json_object_set(reflection->only_properties, name, value);
        return true;
    }
    json_t *alone = json_pack("{s:O}", name, value);
    json_t *checked = NULL;
    bool fits = settings_apply_changes(NULL, alone, NULL, &checked, reflection->err);
    json_decref(checked);
    json_decref(alone);
    json_object_set(fits ? wanted : reflection->only_properties, name, value);
    bool is_number = *text && !text[strspn(text, "-0123456789")];
    return fits || !is_known || is_number || reflection->err->code != ERROR_INVALID ||
           strcasecmp(text, "lz4_raw") == 0;
}

static bool take_properties(struct reflection *reflection)
{
    const char *name;
    json_t *value;
    json_object_foreach(reflection->changes, name, value)
        if (!json_is_null(value) && is_strict(name))
            json_object_set(reflection->wanted, name, value);
    json_object_foreach(reflection->changes, name, value)
        if (!json_is_null(value) && !is_strict(name))
            TRY(offer_property(reflection, name, value));
    return true;
}

/* ---- From the metadata to the settings ---- */

static bool has_changed(const struct reflection *reflection, const char *member)
{
    return !json_equal(json_object_get(metadata_json(reflection->before), member),
                       json_object_get(metadata_json(reflection->after), member));
}

static bool has_new_spec(const struct reflection *reflection)
{
    return reflection->before ? has_changed(reflection, "default-spec-id")
                              : metadata_default_spec(reflection->after)->count > 0;
}

static bool has_new_order(const struct reflection *reflection)
{
    const json_t *id = json_object_get(metadata_json(reflection->after), "default-sort-order-id");
    return reflection->before ? has_changed(reflection, "default-sort-order-id")
                              : json_integer_value(id) != SORT_ORDER_UNSORTED;
}

/* Starts `wanted` with the settings that the commit does not replace. */
static bool keep_others(struct reflection *reflection)
{
    json_t *kept =
        reflection->topic ? json_deep_copy(reflection->topic->explicit_settings) : json_object();
    const char *name;
    json_t *value;
    json_object_foreach(reflection->changes, name, value)
        json_object_del(kept, name);
    if (has_new_spec(reflection))
        json_object_del(kept, PARTITION_BY);
    if (has_new_order(reflection))
        json_object_del(kept, SORT_BY);
    if (!reflection->before || !has_changed(reflection, "current-schema-id")) {
        reflection->wanted = kept;
        return true;
    }
    bool ok =
        renames_follow(kept, metadata_schema(reflection->before),
                       metadata_schema(reflection->after), &reflection->wanted, reflection->err);
    json_decref(kept);
    return ok;
}

/* Takes the memory of `text`. */
static void put_setting(struct reflection *reflection, const char *name, struct buffer *text)
{
    if (text->size > 0)
        json_object_set_new(reflection->wanted, name, json_string(buffer_string(text)));
    else
        json_object_del(reflection->wanted, name);
    buffer_free(text);
}

static bool bind_spec(const char *text, const struct schema *schema, struct partition_spec *out,
                      struct error *err)
{
    struct partition_terms terms = {0};
    bool ok =
        partition_terms_parse(text, &terms, err) && partition_terms_check(&terms, schema, err);
    partition_spec_bind(&terms, schema, out);
    partition_terms_free(&terms);
    return ok;
}

/* Format 1 keeps a void field for each that was removed, and so may repeat one or lack its column.
 */
static bool can_spell(const struct partition_spec *spec, const struct partition_field *field,
                      const struct schema *schema)
{
    for (size_t i = 0; i < spec->count; i++)
        TRY(spec->fields[i].source_id != field->source_id ||
            !transform_equal(spec->fields[i].transform, field->transform));
    return schema_find_id(schema, field->source_id) != NULL;
}

static void describe_spec(struct reflection *reflection)
{
    const struct schema *schema = metadata_schema(reflection->after);
    const struct partition_spec *spec = metadata_default_spec(reflection->after);
    struct partition_spec spelt;
    struct error ignored;
    if (bind_spec(text_of(reflection->wanted, PARTITION_BY), schema, &spelt, &ignored) &&
        partition_spec_equivalent(&spelt, spec))
        return;
    spelt.count = 0;
    for (size_t i = 0; i < spec->count; i++)
        if (can_spell(&spelt, &spec->fields[i], schema))
            spelt.fields[spelt.count++] = spec->fields[i];
    struct buffer text = {0};
    partition_spec_format(&spelt, schema, &text);
    put_setting(reflection, PARTITION_BY, &text);
}

static void describe_order(struct reflection *reflection)
{
    const struct schema *schema = metadata_schema(reflection->after);
    struct sort_order order;
    struct sort_order spelt;
    if (!sort_order_read_default(reflection->after, &order))
        order = (struct sort_order){0};
    sort_order_bind(text_of(reflection->wanted, SORT_BY), schema, &spelt);
    if (sort_order_equal(&spelt, &order) || (spelt.is_zorder && order.count == 0))
        return;
    struct buffer text = {0};
    sort_order_format(&order, schema, &text);
    put_setting(reflection, SORT_BY, &text);
}

/* Declaring a column too many does no harm, so a part of a name will do. */
static bool is_named(const struct settings *settings, const char *column)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)settings->explicit, name, value)
        if (starts_with(name, "tarn.") && !starts_with(name, "tarn.column") &&
            (strcasestr(text_of(settings->explicit, name), column) ||
             (settings_group_guard(name) && strcasecmp(settings_group_guard(name), column) == 0)))
            return true;
    return false;
}

/* Leaves the list as it is if it has the column, or cannot spell it. */
static void declare_column(const struct field *column, struct buffer *list)
{
    struct schema *alone = schema_new();
    struct buffer spelt = {0};
    struct buffer longer = {0};
    struct error ignored;
    schema_add_copy(alone, &alone->root, 0, column);
    field_format_type(&alone->root, &spelt);
    spelt.size -= strlen(">");
    if (declare_more(buffer_string(list), buffer_string(&spelt) + strlen("struct<"), &longer,
                     &ignored)) {
        list->size = 0;
        buffer_text(list, buffer_string(&longer));
    }
    buffer_free(&longer);
    buffer_free(&spelt);
    schema_free(alone);
}

/* Without inference, settings may name only declared columns; but the client has declared these. */
static void describe_columns(struct reflection *reflection)
{
    struct settings settings;
    struct error ignored;
    const struct field *root = &metadata_schema(reflection->after)->root;
    if (!settings_read(reflection->wanted, reflection->node_defaults, &settings, &ignored) ||
        (settings.evolve && settings.format != FORMAT_RAW))
        return;
    struct buffer text = {0};
    buffer_text(&text, settings.columns);
    for (size_t i = 0; i < root->child_count; i++)
        if (is_named(&settings, root->children[i]->name))
            declare_column(root->children[i], &text);
    if (strcmp(buffer_string(&text), settings.columns) != 0)
        put_setting(reflection, COLUMNS, &text);
    buffer_free(&text);
}

static bool describe_metadata(struct reflection *reflection)
{
    if (has_new_spec(reflection))
        describe_spec(reflection);
    if (has_new_order(reflection))
        describe_order(reflection);
    /* For a table of format 1 it is the version that tarn's first commit brings. */
    if (!reflection->before || has_changed(reflection, "format-version"))
        json_object_set_new(
            reflection->wanted, "format-version",
            json_string(metadata_format_version(reflection->after) < 3 ? "2" : "3"));
    describe_columns(reflection);
    return settings_apply_changes(NULL, reflection->wanted, reflection->node_defaults,
                                  &reflection->explicit, reflection->err) &&
           settings_read(reflection->explicit, reflection->node_defaults, &reflection->settings,
                         reflection->err);
}

/* ---- From the settings to the metadata ---- */

static bool shape_schema(struct reflection *reflection)
{
    struct schema *schema = schema_copy(metadata_schema(reflection->after));
    bool ok = (!reflect_sets(reflection, COLUMNS) ||
               declare_in_schema(schema, reflection->settings.columns, reflection->err) ||
               error_wrap(reflection->err, COLUMNS)) &&
              reflect_check_columns(reflection, schema) && reflect_key(reflection, schema);
    if (ok)
        metadata_set_schema(reflection->after, schema);
    schema_free(schema);
    return ok;
}

/* New columns may be those that a term was waiting for. */
static bool shape_layout(struct reflection *reflection)
{
    struct metadata *after = reflection->after;
    struct error *err = reflection->err;
    bool declares = reflect_sets(reflection, COLUMNS);
    bool sets_spec = reflect_sets(reflection, PARTITION_BY);
    if ((sets_spec || declares) && !has_new_spec(reflection)) {
        struct partition_spec spec;
        if (!bind_spec(reflection->settings.partition_by, metadata_schema(after), &spec, err) &&
            sets_spec)
            return error_wrap(err, PARTITION_BY);
        if (!partition_spec_equivalent(&spec, metadata_default_spec(after)))
            metadata_set_default_spec(after, &spec);
    }
    const char *sort_by = text_of(reflection->explicit, SORT_BY);
    bool sets_order = reflect_sets(reflection, SORT_BY);
    if ((sets_order || (declares && *sort_by)) && !has_new_order(reflection)) {
        if (sets_order && !sort_by_check(sort_by, metadata_schema(after), err))
            return error_wrap(err, SORT_BY);
        sort_order_set_default(after, sort_by);
    }
    return true;
}

static bool shape_metadata(struct reflection *reflection)
{
    struct metadata *after = reflection->after;
    TRY(shape_schema(reflection) && shape_layout(reflection));
    if (settings_is_keyed(&reflection->settings)) {
        TRY(metadata_check_writable(after, reflection->err) ||
            error_wrap(reflection->err, "a table with a key must be one that tarn can write"));
        metadata_upgrade(after, 2);
    }
    const char *name;
    json_t *value;
    json_object_foreach(reflection->changes, name, value)
        metadata_set_property(after, name, NULL);
    reflect_settings(reflection->topic ? reflection->topic->explicit_settings : NULL,
                     reflection->explicit, reflection->node_defaults, after);
    json_object_foreach(reflection->only_properties, name, value)
        metadata_set_property(after, name, json_string_value(value));
    return true;
}

static bool is_affected(const struct reflection *reflection)
{
    return !reflection->before || json_object_size(reflection->changes) > 0 ||
           has_changed(reflection, "current-schema-id") || has_new_spec(reflection) ||
           has_new_order(reflection) || has_changed(reflection, "format-version");
}

bool reflect_commit(const struct topic *topic, const json_t *node_defaults,
                    const struct metadata *before, struct metadata *after, json_t **out,
                    struct error *err)
{
    static const char *const writers[] = WRITER_PROPERTIES;
    for (size_t i = 0; i < ARRAY_COUNT(writers); i++)
        metadata_set_property(after, writers[i],
                              before ? metadata_property(before, writers[i]) : NULL);
    struct reflection reflection = {
        .topic = topic,
        .node_defaults = node_defaults,
        .before = before,
        .after = after,
        .changes =
            list_changes(before ? metadata_properties(before) : NULL, metadata_properties(after)),
        .only_properties = json_object(),
        .err = err,
    };
    bool ok = !is_affected(&reflection) ||
              (keep_others(&reflection) && take_properties(&reflection) &&
               describe_metadata(&reflection) && shape_metadata(&reflection));
    bool stays = topic && json_equal(reflection.explicit, topic->explicit_settings);
    *out = ok && !stays ? json_incref(reflection.explicit) : NULL;
    json_decref(reflection.explicit);
    json_decref(reflection.wanted);
    json_decref(reflection.only_properties);
    json_decref(reflection.changes);
    return ok;
}

bool reflect_new_table(const json_t *node_defaults, struct metadata *metadata, json_t **out,
                       struct error *err)
{
    return reflect_commit(NULL, node_defaults, NULL, metadata, out, err);
}
