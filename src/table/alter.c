#include "table/alter.h"

#include <stdlib.h>

#include "catalog/descriptor.h"
#include "catalog/keying.h"
#include "catalog/owned.h"
#include "catalog/renames.h"
#include "columns/declare.h"
#include "iceberg/sort_order.h"
#include "table/alter_columns.h"

enum { ALTER_VERSION = 1 };

char *alter_encode(int64_t id, const json_t *changes)
{
    json_t *entry = json_pack("{s:i, s:I, s:o}", "version", ALTER_VERSION, "id", (json_int_t)id,
                              "changes", json_deep_copy(changes));
    char *text = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    return text;
}

bool alter_decode(struct bytes payload, int64_t *id, json_t **changes, struct error *err)
{
    json_t *entry = json_loadb((const char *)payload.data, payload.size, 0, NULL);
    bool known = json_integer_value(json_object_get(entry, "version")) == ALTER_VERSION;
    *id = json_integer_value(json_object_get(entry, "id"));
    *changes = known ? json_incref(json_object_get(entry, "changes")) : NULL;
    json_decref(entry);
    if (*changes)
        return true;
    error_format(err, ERROR_UNSUPPORTED, "the journal holds an alter of an unknown version");
    return error_hint(err, "Start the newer tarn that wrote it.");
}

static bool check_partitioning(const struct schema *schema, const char *text, struct error *err)
{
    struct partition_terms terms = {0};
    bool ok =
        partition_terms_parse(text, &terms, err) && partition_terms_check(&terms, schema, err);
    partition_terms_free(&terms);
    return ok;
}

static const json_t *column_change(const json_t *changes, const char *name)
{
    return json_object_get(json_object_get(changes, "tarn.columns"), name);
}

static const char *text_of(const json_t *explicit, const char *name)
{
    const char *text = json_string_value(json_object_get(explicit, name));
    return text ? text : "";
}

bool alter_changes_columns(const json_t *changes)
{
    return json_object_size(json_object_get(changes, "tarn.columns")) >
           (column_change(changes, "add") != NULL);
}

static bool apply_settings(const json_t *explicit, const json_t *node_defaults,
                           const json_t *changes, json_t **out, struct error *err)
{
    const char *more = json_string_value(column_change(changes, "add"));
    json_t *plain = json_deep_copy(changes);
    if (json_is_object(json_object_get(plain, "tarn.columns")))
        json_object_del(plain, "tarn.columns");
    struct buffer columns = {0};
    bool ok = !more || declare_more(text_of(explicit, "tarn.columns"), more, &columns, err);
    if (ok && more)
        json_object_set_new(plain, "tarn.columns", json_string(buffer_string(&columns)));
    ok = ok && settings_apply_changes(explicit, plain, node_defaults, out, err);
    buffer_free(&columns);
    json_decref(plain);
    return ok;
}

bool alter_settings(const struct topic *topic, const json_t *node_defaults, const json_t *changes,
                    json_t **out, struct error *err)
{
    return apply_settings(topic->explicit_settings, node_defaults, changes, out, err);
}

/* Replaces `*explicit`. The columns that are new in `after` are the user's or tarn's own doing, so
 * they need no note that says they were not inferred. */
static bool follow(json_t **explicit, const struct schema *before, const struct schema *after,
                   struct error *err)
{
    struct schema *known = schema_copy(before);
    known->last_field_id = after->last_field_id;
    json_t *followed = NULL;
    bool ok = renames_follow(*explicit, known, after, &followed, err);
    schema_free(known);
    if (ok) {
        json_decref(*explicit);
        *explicit = followed;
    }
    return ok;
}

static bool retype(struct altered *table, const json_t *types, bool may_replace, bool declares,
                   struct error *err)
{
    size_t count = json_object_size(types);
    struct schema *before = schema_copy(table->schema);
    const struct field **fields = mem_zalloc(count, sizeof(const struct field *));
    bool ok = alter_retype_columns(table->schema, types, may_replace, fields, err) &&
              follow(&table->explicit_settings, before, table->schema, err);
    for (size_t i = 0; ok && declares && i < count; i++)
        if (fields[i])
            alter_declare_column(table->explicit_settings, fields[i]);
    free(fields);
    schema_free(before);
    return ok;
}

/* Before the first row no index knows the key and the sequence by their ids. */
static bool retype_without_rows(struct altered *table, const json_t *types, struct error *err)
{
    json_t *indexed =
        json_pack("{s:O*, s:O*}", "tarn.key", json_object_get(table->explicit_settings, "tarn.key"),
                  "tarn.sequence", json_object_get(table->explicit_settings, "tarn.sequence"));
    json_object_del(table->explicit_settings, "tarn.key");
    json_object_del(table->explicit_settings, "tarn.sequence");
    bool ok = retype(table, types, true, true, err);
    json_object_update_new(table->explicit_settings, indexed);
    return ok;
}

/* Each check passes if the table failed it before: an inferred type that does not suit its part
 * must not block other changes. */
static bool check_parts(const struct settings *settings, const struct schema *before,
                        const struct schema *after, struct error *err)
{
    struct keying keying;
    bool ok = keying_parse(settings, &keying, err) &&
              (!keying_check(&keying, before, err) || keying_check(&keying, after, err));
    keying_free(&keying);
    TRY(ok);
    if (check_partitioning(before, settings->partition_by, err) &&
        !check_partitioning(after, settings->partition_by, err))
        return error_wrap(err, "tarn.partition-by");
    if (sort_by_check(settings->sort_by, before, err) &&
        !sort_by_check(settings->sort_by, after, err))
        return error_wrap(err, "tarn.sort-by");
    return true;
}

bool alter_plan_rewrite(const struct schema *schema, const json_t *explicit,
                        const json_t *node_defaults, const json_t *types, bool declares,
                        struct altered *out, struct error *err)
{
    *out = (struct altered){.schema = schema_copy(schema),
                            .explicit_settings = json_deep_copy(explicit)};
    bool ok = retype(out, types, true, declares, err) &&
              settings_parse(out->explicit_settings, node_defaults, &out->settings, err) &&
              alter_check_columns(schema, out->schema, out->settings.format_version, err) &&
              check_parts(&out->settings, schema, out->schema, err);
    if (!ok)
        altered_free(out);
    return ok;
}

static bool add_paths(struct altered *table, const char *list, struct error *err)
{
    struct buffer text = {0};
    bool ok = alter_declare_paths(table->schema, text_of(table->explicit_settings, "tarn.columns"),
                                  list, &text, err);
    if (ok)
        json_object_set_new(table->explicit_settings, "tarn.columns",
                            json_string(buffer_string(&text)));
    buffer_free(&text);
    return ok;
}

/* Fills `out` but for its `settings`, and leaves out those that `changes` replaces. A key and a
 * sequence that are fixed always follow their columns, to be compared with the new ones. */
static bool change_columns(const struct alter_subject *subject, const json_t *changes,
                           struct altered *out, struct error *err)
{
    out->schema = schema_copy(subject->schema);
    out->explicit_settings = json_deep_copy(subject->topic->explicit_settings);
    if (!alter_changes_columns(changes))
        return true;
    if (topic_is_companion(subject->topic, COMPANION_DEAD_LETTERS)) {
        error_format(err, ERROR_INVALID, "the columns of \"%s\" are tarn's own",
                     subject->topic->name);
        return error_hint(err, "Copy the letters to a table of yours with tarn sql --into.");
    }
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)changes, name, value) {
        bool is_fixed = strcmp(name, "format-version") == 0 ||
                        (subject->has_had_rows &&
                         (strcmp(name, "tarn.key") == 0 || strcmp(name, "tarn.sequence") == 0 ||
                          strcmp(name, "tarn.format") == 0));
        if (!is_fixed && !json_is_object(value))
            json_object_del(out->explicit_settings, name);
    }
    const char *list = json_string_value(column_change(changes, "add_paths"));
    const json_t *types = column_change(changes, "retype");
    return alter_drop_columns(out->schema, column_change(changes, "drop"), err) &&
           alter_rename_columns(out->schema, column_change(changes, "rename"), err) &&
           follow(&out->explicit_settings, subject->schema, out->schema, err) &&
           alter_check_columns(subject->schema, out->schema,
                               subject->topic->settings.format_version, err) &&
           (subject->has_had_rows ? retype(out, types, false, true, err)
                                  : retype_without_rows(out, types, err)) &&
           (!list || add_paths(out, list, err));
}

/* Appends all that decides which row a record replaces. */
static void describe_identity(const struct settings *settings, const struct keying *keying,
                              struct buffer *out)
{
    buffer_byte(out, (uint8_t)(settings_is_keyed(settings) + settings_keys_by_record(settings)));
    name_fold(bytes_of(keying->sequence ? keying->sequence : ""), out);
    for (size_t i = 0; i < keying->key.count; i++) {
        buffer_byte(out, 0);
        name_fold(bytes_of(keying->key.names[i]), out);
    }
}

static void mark_key(const struct keying *keying, struct schema *schema)
{
    for (size_t i = 0; i < schema->root.child_count; i++)
        schema->root.children[i]->is_key = schema->root.children[i]->required = false;
    for (size_t i = 0; i < keying->key.count; i++) {
        struct field *field = field_find_child(&schema->root, bytes_of(keying->key.names[i]));
        if (field)
            field->is_key = field->required = true;
    }
}

/* `followed` has the table's settings so far, with the new names of their columns. */
static bool apply_keying(const struct alter_subject *subject, const json_t *followed,
                         struct altered *out, struct error *err)
{
    struct settings identity = {.key = text_of(followed, "tarn.key"),
                                .sequence = text_of(followed, "tarn.sequence"),
                                .aggregate = ""};
    struct keying before = {0};
    struct keying renamed = {0};
    struct keying after = {0};
    struct buffer was = {0};
    struct buffer is = {0};
    bool ok = keying_parse(&subject->topic->settings, &before, err) &&
              keying_parse(&identity, &renamed, err) && keying_parse(&out->settings, &after, err);
    describe_identity(&subject->topic->settings, &renamed, &was);
    describe_identity(&out->settings, &after, &is);
    bool is_same = bytes_equal(buffer_bytes(&was), buffer_bytes(&is));
    if (ok && subject->has_had_rows && !settings_is_keyed(&subject->topic->settings) &&
        settings_keys_by_record(&out->settings)) {
        error_format(err, ERROR_INVALID, "a topic that has had records cannot become compacted");
        ok = error_hint(err, "Make a new topic with cleanup.policy=compact, and copy them there.");
    } else if (ok && !is_same && (subject->has_had_rows || subject->topic->source_id)) {
        error_format(err, ERROR_INVALID, "a table's key and sequence are fixed by its first row");
        ok = error_hint(err,
                        "Make a new table with the key that you want, and load the rows there.");
    }
    /* An inferred type that does not suit its part must not block other changes. */
    if (ok && (!subject->has_had_rows || keying_check(&before, subject->schema, err)))
        ok = keying_check(&after, out->schema, err);
    if (ok && !subject->has_had_rows)
        mark_key(&after, out->schema);
    keying_free(&before);
    keying_free(&renamed);
    keying_free(&after);
    buffer_free(&was);
    buffer_free(&is);
    return ok;
}

static bool apply_changes(const struct alter_subject *subject, const json_t *changes,
                          const struct altered *changed, struct altered *out, struct error *err)
{
    const struct settings *old = &subject->topic->settings;
    const json_t *defaults = subject->node_defaults;
    struct settings *settings = &out->settings;
    out->schema = schema_copy(changed->schema);
    TRY(apply_settings(changed->explicit_settings, defaults, changes, &out->explicit_settings,
                       err));
    TRY(declare_in_schema(out->schema, text_of(out->explicit_settings, "tarn.columns"), err));
    /* A new column ends any former name that it takes. */
    TRY(follow(&out->explicit_settings, changed->schema, out->schema, err));
    TRY(settings_parse(out->explicit_settings, defaults, settings, err));
    TRY(settings_check_kind(old->has_table, settings->has_table, err));
    TRY(!subject->has_had_rows || descriptor_check_change(old, settings, err));
    TRY(apply_keying(subject, changed->explicit_settings, out, err));
    if (settings->format_version != old->format_version) {
        error_format(err, ERROR_INVALID, "format-version is fixed when a table is made");
        return error_hint(err, "Make a new table with that version, and load the rows there.");
    }
    /* A term that an inferred type has already ruled out must not block other changes. */
    TRY(strcmp(settings->partition_by, old->partition_by) == 0 ||
        check_partitioning(out->schema, settings->partition_by, err));
    if (strcmp(settings->sort_by, old->sort_by) != 0 &&
        !sort_by_check(settings->sort_by, out->schema, err))
        return error_wrap(err, "tarn.sort-by");
    return !column_change(changes, "add_paths") ||
           alter_check_columns(changed->schema, out->schema, settings->format_version, err);
}

bool alter_plan(const struct alter_subject *subject, const json_t *changes, struct altered *out,
                struct error *err)
{
    const json_t *types = column_change(changes, "retype");
    struct altered changed = {0};
    struct altered rewritten = {0};
    *out = (struct altered){0};
    bool ok = change_columns(subject, changes, &changed, err) &&
              apply_changes(subject, changes, &changed, out, err) &&
              owned_check_change(subject->topic, subject->schema, out->schema,
                                 out->explicit_settings, err) &&
              (!types || alter_plan_rewrite(out->schema, out->explicit_settings,
                                            subject->node_defaults, types, true, &rewritten, err));
    altered_free(&rewritten);
    altered_free(&changed);
    if (!ok)
        altered_free(out);
    return ok;
}

void altered_free(struct altered *altered)
{
    json_decref(altered->explicit_settings);
    schema_free(altered->schema);
    *altered = (struct altered){0};
}
