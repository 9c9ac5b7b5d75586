/* Binding terms to columns. */
#include <ctype.h>
#include <stdio.h>

#include "iceberg/decimal.h"
#include "iceberg/partition_names.h"

enum { NAME_STEM_BYTES_MAX = 64 };

/* Rounding down can take a negative decimal past its type, and a manifest has no room for that. */
static bool overflows(struct transform transform, struct type type)
{
    if (transform.id != TRANSFORM_TRUNCATE || type.id != TYPE_DECIMAL)
        return false;
    struct value lowest = {.unscaled = -decimal_highest(type.precision)};
    return decimal_size(transform_apply(transform, type, lowest).unscaled) >
           decimal_type_size(type);
}

static bool check_source(const struct partition_term *term, const struct field *source,
                         struct error *err)
{
    for (const struct field *above = source->parent; above; above = above->parent) {
        if (above->type.id != TYPE_STRUCT) {
            error_format(err, ERROR_INVALID,
                         "cannot partition by \"%s\": it lies in a list or map, so a row may have "
                         "many values of it",
                         term->path);
            return error_hint(err, "Partition by a top-level column or a field of a struct.");
        }
    }
    const char *name = transform_name(term->transform.id);
    if (!transform_accepts(term->transform, source->type)) {
        struct buffer type = {0};
        type_format(source->type, &type);
        error_format(err, ERROR_INVALID, "cannot partition by %s of \"%s\": its type is %s", name,
                     term->path, buffer_string(&type));
        buffer_free(&type);
        return error_hint(err, "Choose another transform or column: %s takes %s.", name,
                          transform_accepted_types(term->transform));
    }
    if (overflows(term->transform, source->type)) {
        error_format(err, ERROR_INVALID,
                     "cannot partition by %s of \"%s\": the width %d is too large for %u digits",
                     name, term->path, term->transform.parameter, source->type.precision);
        return error_hint(err, "Use a smaller width, or a decimal with more digits.");
    }
    return true;
}

bool partition_term_check(const struct partition_term *term, const struct schema *schema,
                          struct error *err)
{
    const struct field *source = schema_find_path(schema, term->path);
    return !source || check_source(term, source, err);
}

bool partition_terms_check(const struct partition_terms *terms, const struct schema *schema,
                           struct error *err)
{
    for (size_t i = 0; i < terms->count; i++)
        TRY(partition_term_check(&terms->items[i], schema, err));
    return true;
}

static bool is_avro_character(uint8_t byte)
{
    return byte < 0x80 && (isalnum(byte) || byte == '_');
}

bool partition_name_suits_avro(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!is_avro_character((uint8_t)*at))
            return false;
    return *name && !isdigit((uint8_t)*name);
}

bool partition_name_clashes(const struct partition_field *field, const struct schema *schema)
{
    const struct field *column = schema_find_path(schema, field->name);
    return column && (field->transform.id != TRANSFORM_IDENTITY || column->id != field->source_id);
}

static void append_stem(const struct field *source, struct buffer *out)
{
    if (source)
        field_format_path(source, out);
    if (out->size > NAME_STEM_BYTES_MAX)
        out->size = NAME_STEM_BYTES_MAX;
    for (size_t i = 0; i < out->size; i++)
        if (!is_avro_character(out->data[i]))
            out->data[i] = '_';
}

void partition_name_choose(struct partition_field *field, const struct schema *schema,
                           partition_name_taken *taken, const void *context)
{
    struct buffer base = {0};
    append_stem(schema_find_id(schema, field->source_id), &base);
    if (field->transform.id != TRANSFORM_IDENTITY)
        buffer_printf(&base, "_%s", transform_name(field->transform.id));
    if (transform_has_parameter(field->transform.id))
        buffer_printf(&base, "_%d", field->transform.parameter);
    const char *text = buffer_string(&base);
    int size = snprintf(field->name, sizeof field->name, "%s%s",
                        partition_name_suits_avro(text) ? "" : "_", text);
    for (unsigned n = 2; partition_name_clashes(field, schema) || taken(context, field->name); n++)
        snprintf(field->name + size, sizeof field->name - (size_t)size, "_%u", n);
    buffer_free(&base);
}

static bool spec_has_name(const void *context, const char *name)
{
    const struct partition_spec *spec = context;
    for (size_t i = 0; i < spec->count; i++)
        if (strcasecmp(spec->fields[i].name, name) == 0)
            return true;
    return false;
}

static bool fields_equivalent(const struct partition_field *a, const struct partition_field *b)
{
    return a->source_id == b->source_id && transform_equal(a->transform, b->transform);
}

static bool spec_has_field(const struct partition_spec *spec, const struct partition_field *field)
{
    for (size_t i = 0; i < spec->count; i++)
        if (fields_equivalent(&spec->fields[i], field))
            return true;
    return false;
}

void partition_spec_bind(const struct partition_terms *terms, const struct schema *schema,
                         struct partition_spec *out)
{
    *out = (struct partition_spec){.id = PARTITION_SPEC_UNASSIGNED};
    for (size_t i = 0; i < terms->count; i++) {
        const struct partition_term *term = &terms->items[i];
        const struct field *source = schema_find_path(schema, term->path);
        struct error ignored;
        if (!source || !check_source(term, source, &ignored))
            continue;
        struct partition_field field = {
            .source_id = source->id,
            .transform = term->transform,
            .source_type = source->type,
            .type = transform_result_type(term->transform, source->type),
        };
        if (spec_has_field(out, &field)) /* Two spellings of one column. */
            continue;
        partition_name_choose(&field, schema, spec_has_name, out);
        out->fields[out->count++] = field;
    }
}

bool partition_spec_equivalent(const struct partition_spec *a, const struct partition_spec *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!fields_equivalent(&a->fields[i], &b->fields[i]))
            return false;
    return true;
}

bool partition_spec_is_void(const struct partition_spec *spec)
{
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].transform.id != TRANSFORM_VOID)
            return false;
    return true;
}
