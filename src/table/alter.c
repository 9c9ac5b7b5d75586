#include "table/alter.h"

#include "catalog/keying.h"
#include "columns/declare.h"
#include "iceberg/partition.h"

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

static bool refuse_type(const struct field *field, const struct field *declared, struct error *err)
{
    struct buffer text = {0};
    buffer_text(&text, "column \"");
    field_format_path(field, &text);
    buffer_text(&text, "\" has type ");
    field_format_type(field, &text);
    buffer_text(&text, ", and tarn.columns gives it ");
    field_format_type(declared, &text);
    error_format(err, ERROR_INVALID, "%s", buffer_string(&text));
    buffer_free(&text);
    return error_hint(err, "Declare the type that the column has, or a column with another name.");
}

static bool refuse_clash(const struct schema *schema, const struct field *declared,
                         struct error *err)
{
    struct buffer path = {0};
    field_format_path(declared, &path);
    bool clashes = schema_find_path(schema, buffer_string(&path)) != NULL;
    if (clashes) {
        error_format(err, ERROR_INVALID, "another column already has the dotted path \"%s\"",
                     buffer_string(&path));
        error_format_hint(err, "Give the new column another name.");
    }
    buffer_free(&path);
    for (size_t i = 0; !clashes && i < declared->child_count; i++)
        clashes = refuse_clash(schema, declared->children[i], err);
    return clashes;
}

/* New top-level columns go before tarn's own. */
static size_t place_for_column(const struct field *parent)
{
    size_t index = 0;
    while (index < parent->child_count &&
           (parent->parent || strcmp(parent->children[index]->name, COLUMN_KAFKA) != 0))
        index++;
    return index;
}

static bool add_declared(struct schema *schema, struct field *parent, const struct field *declared,
                         struct error *err)
{
    for (size_t i = 0; i < declared->child_count; i++) {
        const struct field *wanted = declared->children[i];
        struct field *field = field_find_child(parent, bytes_of(wanted->name));
        if (!field) {
            TRY(!refuse_clash(schema, wanted, err));
            schema_add_copy(schema, parent, place_for_column(parent), wanted);
        } else if (type_equal(field->type, wanted->type)) {
            TRY(add_declared(schema, field, wanted, err));
        } else {
            return refuse_type(field, wanted, err);
        }
    }
    return true;
}

static bool check_column_count(const struct schema *schema, struct error *err)
{
    size_t count = 0;
    for (size_t i = place_for_column(&schema->root); i > 0; i--)
        count += field_count_leaves(schema->root.children[i - 1]);
    if (count <= SCHEMA_COLUMNS_MAX)
        return true;
    error_format(err, ERROR_LIMIT, "the table would have %zu columns, and the limit is %d", count,
                 SCHEMA_COLUMNS_MAX);
    return error_hint(err, "Declare fewer, or keep rarely used fields in a map or a string.");
}

static bool declare_columns(struct schema *schema, const char *columns, struct error *err)
{
    if (columns[0] == '\0')
        return true;
    struct schema *declared = NULL;
    bool ok = schema_parse(columns, &declared, err) &&
              add_declared(schema, &schema->root, &declared->root, err) &&
              check_column_count(schema, err);
    schema_free(declared);
    return ok;
}

static bool check_partitioning(const struct schema *schema, const char *text, struct error *err)
{
    struct partition_terms terms = {0};
    bool ok =
        partition_terms_parse(text, &terms, err) && partition_terms_check(&terms, schema, err);
    partition_terms_free(&terms);
    return ok;
}

bool alter_settings(const struct topic *topic, const json_t *node_defaults, const json_t *changes,
                    json_t **out, struct error *err)
{
    const char *more =
        json_string_value(json_object_get(json_object_get(changes, "tarn.columns"), "add"));
    json_t *plain = json_deep_copy(changes);
    struct buffer columns = {0};
    bool ok = !more || declare_more(topic->settings.columns, more, &columns, err);
    if (ok && more)
        json_object_set_new(plain, "tarn.columns", json_string(buffer_string(&columns)));
    ok = ok && settings_apply_changes(topic->explicit_settings, plain, node_defaults, out, err);
    buffer_free(&columns);
    json_decref(plain);
    return ok;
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

static bool apply_keying(const struct alter_subject *subject, struct altered *out,
                         struct error *err)
{
    struct keying before = {0};
    struct keying after = {0};
    struct buffer was = {0};
    struct buffer is = {0};
    bool ok = keying_parse(&subject->topic->settings, &before, err) &&
              keying_parse(&out->settings, &after, err);
    describe_identity(&subject->topic->settings, &before, &was);
    describe_identity(&out->settings, &after, &is);
    bool is_same = bytes_equal(buffer_bytes(&was), buffer_bytes(&is));
    if (ok && !is_same && (subject->has_had_rows || subject->topic->source_id)) {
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
    keying_free(&after);
    buffer_free(&was);
    buffer_free(&is);
    return ok;
}

bool alter_plan(const struct alter_subject *subject, const json_t *changes, struct altered *out,
                struct error *err)
{
    const struct topic *topic = subject->topic;
    *out = (struct altered){.schema = schema_copy(subject->schema)};
    bool ok =
        alter_settings(topic, subject->node_defaults, changes, &out->explicit_settings, err) &&
        settings_parse(out->explicit_settings, subject->node_defaults, &out->settings, err) &&
        declare_columns(out->schema, out->settings.columns, err) && apply_keying(subject, out, err);
    if (ok && out->settings.format_version != topic->settings.format_version) {
        error_format(err, ERROR_INVALID, "format-version is fixed when a table is made");
        ok = error_hint(err, "Make a new table with that version, and load the rows there.");
    }
    /* A term that an inferred type has already ruled out must not block other changes. */
    if (ok && strcmp(out->settings.partition_by, topic->settings.partition_by) != 0)
        ok = check_partitioning(out->schema, out->settings.partition_by, err);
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
