/* Whether a keyed table's settings make sense together, and with its columns. */
#include "catalog/keying.h"

static bool is_any(struct type type)
{
    (void)type;
    return true;
}

static bool is_ordered(struct type type)
{
    return !type_is_nested(type);
}

static bool is_number(struct type type)
{
    return type.id >= TYPE_INT && type.id <= TYPE_DECIMAL;
}

struct part {
    const char *setting;
    bool (*suits)(struct type type);
    const char *remedy;
};

#define ORDERED_REMEDY "Use a column that has an order, such as a number, a time or a string."

static const struct part key_part = {
    "tarn.key", type_can_be_key,
    "Use a column of a primitive type other than float and double, such as long or string."};
static const struct part sequence_part = {"tarn.sequence", is_ordered, ORDERED_REMEDY};
static const struct part guard_part = {"tarn.sequence-group", is_ordered, ORDERED_REMEDY};
static const struct part guarded_part = {"tarn.sequence-group", is_any, NULL};
static const struct part aggregate_parts[] = {
    [AGGREGATE_SUM] = {"tarn.aggregate", is_number, "Only numbers can be summed."},
    [AGGREGATE_MIN] = {"tarn.aggregate", is_ordered, ORDERED_REMEDY},
    [AGGREGATE_MAX] = {"tarn.aggregate", is_ordered, ORDERED_REMEDY},
    [AGGREGATE_FIRST] = {"tarn.aggregate", is_any, NULL},
    [AGGREGATE_LAST] = {"tarn.aggregate", is_any, NULL},
};

struct check {
    const struct schema *schema;
    bool may_grow;
    struct error *err;
};

static bool check_column(struct check check, const struct part *part, const char *name)
{
    const struct field *field = field_find_child(&check.schema->root, bytes_of(name));
    if (!field && schema_find_path(check.schema, name)) {
        error_format(check.err, ERROR_INVALID, "%s: \"%.100s\" is inside another column",
                     part->setting, name);
        return error_hint(check.err, "Name a top-level column.");
    }
    if (!field && !check.may_grow) {
        error_format(check.err, ERROR_INVALID,
                     "%s: column \"%.100s\" is not declared, and tarn.evolve=false adds no columns",
                     part->setting, name);
        return error_hint(check.err, "Declare it in tarn.columns.");
    }
    if (field && part == &guarded_part && field->required && !field->is_key) {
        error_format(check.err, ERROR_INVALID, "%s: column \"%.100s\" is required", part->setting,
                     name);
        return error_hint(check.err, "Make it optional: it is null until its guard has a value.");
    }
    if (!field || part->suits(field->type))
        return true;
    struct buffer type = {0};
    type_format(field->type, &type);
    error_format(check.err, ERROR_INVALID, "%s: column \"%.100s\" has type %s", part->setting, name,
                 buffer_string(&type));
    buffer_free(&type);
    return error_hint(check.err, "%s", part->remedy);
}

static bool check_list(struct check check, const struct part *part, struct name_list list)
{
    for (size_t i = 0; i < list.count; i++)
        TRY(check_column(check, part, list.names[i]));
    return true;
}

static bool check_columns(const struct keying *keying, struct check check)
{
    TRY(check_list(check, &key_part, keying->key));
    TRY(!keying->sequence || check_column(check, &sequence_part, keying->sequence));
    for (size_t i = 0; i < keying->group_count; i++) {
        TRY(check_column(check, &guard_part, keying->groups[i].guard));
        TRY(check_list(check, &guarded_part, keying->groups[i].columns));
    }
    for (size_t i = 0; i < keying->aggregate_count; i++) {
        const struct aggregate *aggregate = &keying->aggregates[i];
        TRY(check_column(check, &aggregate_parts[aggregate->op], aggregate->column));
    }
    return true;
}

bool keying_check(const struct keying *keying, const struct schema *schema, struct error *err)
{
    return check_columns(keying, (struct check){schema, true, err});
}

static bool check_together(const struct settings *settings, const struct keying *keying,
                           struct error *err)
{
    const char *stitching = keying->group_count       ? "tarn.sequence-group"
                            : keying->aggregate_count ? "tarn.aggregate"
                                                      : NULL;
    const char *dependent = keying->sequence                   ? "tarn.sequence"
                            : settings->merge != MERGE_REPLACE ? "tarn.merge"
                                                               : stitching;
    if (dependent && !settings_keys_by_columns(settings)) {
        error_format(err, ERROR_INVALID, "%s needs a key", dependent);
        return error_hint(err, "Name the key's columns in tarn.key.");
    }
    if (stitching && settings->merge != MERGE_PARTIAL) {
        error_format(err, ERROR_INVALID, "%s needs records to be merged into their rows",
                     stitching);
        return error_hint(err, "Set tarn.merge=partial.");
    }
    if (keying->sequence && settings->merge == MERGE_FIRST) {
        error_format(err, ERROR_INVALID,
                     "tarn.merge=first keeps the first row, whatever its tarn.sequence");
        return error_hint(err, "Leave one of the two out.");
    }
    if (keying->key.count && settings->format == FORMAT_RAW) {
        error_format(err, ERROR_INVALID, "tarn.format=raw decodes no columns for tarn.key");
        return error_hint(err, "Use another format, or cleanup.policy=compact in place of "
                               "tarn.key to key the table by each record's Kafka key.");
    }
    return true;
}

bool keying_bind(const struct settings *settings, struct schema *declared, struct error *err)
{
    struct keying keying;
    bool ok = keying_parse(settings, &keying, err) && check_together(settings, &keying, err) &&
              check_columns(&keying, (struct check){declared, settings->evolve, err});
    if (ok)
        keying_mark(&keying, declared);
    keying_free(&keying);
    return ok;
}
