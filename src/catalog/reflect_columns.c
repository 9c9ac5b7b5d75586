/* The columns that tarn depends on: its own, and those of a key. */
#include <strings.h>

#include "catalog/keying.h"
#include "catalog/reflect_private.h"
#include "columns/declare.h"

static bool has_same_form(const struct field *field, const struct field *model)
{
    TRY(field && strcmp(field->name, model->name) == 0 && type_equal(field->type, model->type) &&
        field->required == model->required && field->child_count == model->child_count);
    for (size_t i = 0; i < model->child_count; i++)
        TRY(has_same_form(field->children[i], model->children[i]));
    return true;
}

static size_t count_names(const struct schema *schema, bool (*is_counted)(struct bytes folded))
{
    struct buffer folded = {0};
    size_t count = 0;
    for (size_t i = 0; i < schema->root.child_count; i++) {
        folded.size = 0;
        name_fold(bytes_of(schema->root.children[i]->name), &folded);
        count += is_counted(buffer_bytes(&folded));
    }
    buffer_free(&folded);
    return count;
}

static bool check_own_columns(const struct schema *schema, struct error *err)
{
    size_t count = count_names(schema, name_is_own);
    if (count == 0)
        return true;
    struct schema *model = schema_new();
    declare_own_columns(model);
    if (schema_find_path(schema, COLUMN_KAFKA ".message"))
        declare_kafka_extras(model);
    bool ok = count == model->root.child_count;
    for (size_t i = 0; ok && i < count; i++) {
        const struct field *own = model->root.children[i];
        ok = has_same_form(field_find_child(&schema->root, bytes_of(own->name)), own);
    }
    schema_free(model);
    if (ok)
        return true;
    error_format(err, ERROR_INVALID,
                 "the columns " COLUMN_KAFKA ", " COLUMN_RAW " and " COLUMN_RESCUED
                 " are tarn's own");
    return error_hint(err, "A table has all three as tarn made them, or none of them.");
}

bool reflect_check_columns(const struct reflection *reflection, const struct schema *schema)
{
    const struct topic *topic = reflection->topic;
    struct error *err = reflection->err;
    if (topic && topic_is_companion(topic, COMPANION_DEAD_LETTERS) &&
        !schema_equal(metadata_schema(reflection->before), schema))
        return error_set(err, ERROR_INVALID, "the columns of \"%s\" are tarn's own", topic->name);
    if (reflection->settings.format_version >= 3 && count_names(schema, name_is_lineage) > 0)
        return error_set(err, ERROR_INVALID,
                         "format 3 keeps the names " COLUMN_ROW_ID " and " COLUMN_LAST_UPDATED);
    return check_own_columns(schema, err);
}

static const struct field *find_column(const struct schema *schema, const char *name)
{
    return name ? field_find_child(&schema->root, bytes_of(name)) : NULL;
}

/* Whether the index can go on comparing the values that it has with those to come. */
static bool continues(const struct field *was, const struct field *is)
{
    TRY(is && is->id == was->id);
    if (was->type.id == TYPE_DECIMAL && is->type.id == TYPE_DECIMAL)
        return was->type.scale == is->type.scale;
    return type_equal(was->type, is->type) ||
           (was->type.id == TYPE_INT && is->type.id == TYPE_LONG) ||
           (was->type.id == TYPE_FLOAT && is->type.id == TYPE_DOUBLE);
}

struct rekeying {
    const struct reflection *reflection;
    const struct schema *before; /* empty for a new table */
    struct schema *after;
    struct keying was;
    struct keying is;
};

static bool keeps_identity(const struct rekeying *rekeying)
{
    const struct settings *old = &rekeying->reflection->topic->settings;
    const struct settings *new = &rekeying->reflection->settings;
    const struct keying *was = &rekeying->was;
    const struct keying *is = &rekeying->is;
    TRY(settings_is_keyed(new) && settings_keys_by_record(old) == settings_keys_by_record(new) &&
        was->key.count == is->key.count && !was->sequence == !is->sequence);
    int32_t ids[KEY_COLUMNS_MAX];
    int32_t new_ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(old, rekeying->before, ids);
    TRY(count == 0 || keying_key_ids(new, rekeying->after, new_ids) == count);
    for (size_t i = 0; i < count; i++)
        TRY(continues(schema_find_id(rekeying->before, ids[i]),
                      schema_find_id(rekeying->after, new_ids[i])));
    const struct field *sequence = find_column(rekeying->before, was->sequence);
    if (!sequence)
        return !was->sequence || strcasecmp(was->sequence, is->sequence) == 0;
    return continues(sequence, find_column(rekeying->after, is->sequence));
}

static bool check_history(const struct rekeying *rekeying)
{
    const struct reflection *reflection = rekeying->reflection;
    const struct topic *topic = reflection->topic;
    struct error *err = reflection->err;
    bool is_keyed = settings_is_keyed(&reflection->settings);
    if (topic && topic->source_id && is_keyed)
        return error_set(err, ERROR_INVALID, "companion \"%s\" cannot have a key", topic->name);
    if (topic && settings_is_keyed(&topic->settings) &&
        metadata_snapshot_count(reflection->before) > 0) {
        if (keeps_identity(rekeying))
            return true;
        error_format(err, ERROR_INVALID, "a table's key and sequence are fixed by its first row");
        return error_hint(err, "Make a new table with the key that you want.");
    }
    int32_t ids[KEY_COLUMNS_MAX];
    struct snapshot head;
    bool is_registered =
        !topic && metadata_file(reflection->after); /* It may have had its key all along. */
    if (!is_keyed || is_registered || !metadata_current_snapshot(reflection->after, &head) ||
        (!settings_keys_by_record(&reflection->settings) &&
         keying_key_ids(&reflection->settings, rekeying->after, ids) > 0))
        return true;
    error_format(err, ERROR_INVALID, "a table with rows can be keyed only by columns that it has");
    return error_hint(err, "Name them in tarn.key.");
}

/* An inferred type that does not suit its part must not block other changes. */
static bool check_types(const struct rekeying *rekeying)
{
    struct error *err = rekeying->reflection->err;
    return !keying_check(&rekeying->was, rekeying->before, err) ||
           keying_check(&rekeying->is, rekeying->after, err);
}

static bool mark_key(const struct rekeying *rekeying)
{
    bool is_set = reflect_sets(rekeying->reflection, "tarn.key");
    if (rekeying->is.key.count == 0 && !is_set)
        return true;
    struct schema *given = schema_copy(rekeying->after);
    const struct field *root = &rekeying->after->root;
    for (size_t i = 0; i < root->child_count; i++) {
        struct field *field = root->children[i];
        const struct field *old = schema_find_id(rekeying->before, field->id);
        field->required &= !(old && old->is_key && rekeying->was.key.count > 0);
        field->is_key = false;
    }
    keying_mark(&rekeying->is, rekeying->after);
    bool ok = true;
    for (size_t i = 0; !is_set && i < root->child_count; i++)
        ok &= !schema_find_id(rekeying->before, root->children[i]->id) ||
              root->children[i]->is_key == given->root.children[i]->is_key;
    schema_free(given);
    return ok || error_set(rekeying->reflection->err, ERROR_INVALID,
                           "the identifier fields of a keyed table are those that tarn.key names");
}

bool reflect_key(const struct reflection *reflection, struct schema *schema)
{
    struct schema *none = schema_new();
    struct rekeying rekeying = {.reflection = reflection,
                                .before =
                                    reflection->before ? metadata_schema(reflection->before) : none,
                                .after = schema};
    bool ok = (!reflection->topic ||
               keying_parse(&reflection->topic->settings, &rekeying.was, reflection->err)) &&
              keying_parse(&reflection->settings, &rekeying.is, reflection->err) &&
              check_history(&rekeying) && check_types(&rekeying) && mark_key(&rekeying);
    keying_free(&rekeying.was);
    keying_free(&rekeying.is);
    schema_free(none);
    return ok;
}
